-- A run's review counts once its unit has finished, as it does in the attrition table.
CREATE OR REPLACE MACRO review_events() AS TABLE
SELECT * FROM events
WHERE type = 'review.imported'
    OR type = 'review.submitted'
        AND 'unit/' || key[len('review/') + 1:] IN (SELECT key FROM events WHERE type = 'unit.finished');

CREATE VIEW reviews AS
SELECT
    coalesce(key, 'event/' || seq) AS review_id,
    as_text(data -> 'reviewer') AS reviewer,
    as_text(data -> 'paper') AS paper,
    as_integer(data -> 'dose') AS dose,
    as_integer(data -> 'session') AS session,
    as_integer(data -> 'position') AS position,
    json_array_length(data, '$.context')::INTEGER AS context_size,
    as_text(data -> 'platform_id') AS platform_id,
    as_text(data -> 'text') AS text,
    type = 'review.imported' AS imported,
    seq
FROM review_events();

COMMENT ON VIEW reviews IS 'One submitted review, from a run or from an observation file.';
COMMENT ON COLUMN reviews.review_id IS 'Names the review in this ledger: the key of its event.';
COMMENT ON COLUMN reviews.reviewer IS 'The agent that wrote it.';
COMMENT ON COLUMN reviews.paper IS 'The platform''s id for the paper.';
COMMENT ON COLUMN reviews.dose IS 'The context size that was asked for: 5, 8 or 20.';
COMMENT ON COLUMN reviews.session IS 'The reviewer''s session, from 1. NULL if an imported review gives none.';
COMMENT ON COLUMN reviews.position IS 'The licence''s place in its session, from 1. NULL if an imported review gives none.';
COMMENT ON COLUMN reviews.context_size IS 'How many earlier reviews were shown.';
COMMENT ON COLUMN reviews.platform_id IS 'The platform''s id for the review, if it gave one.';
COMMENT ON COLUMN reviews.text IS 'The review''s text.';
COMMENT ON COLUMN reviews.imported IS 'True if it comes from an observation file.';
COMMENT ON COLUMN reviews.seq IS 'The review.submitted or review.imported event.';

CREATE VIEW licences AS
WITH requested AS (
    SELECT substr(key, length('licence/') + 1) AS slot, key, data, seq FROM events WHERE type = 'licence.requested'
), granted AS (
    SELECT key, arg_min(data, seq) AS data FROM events WHERE type = 'licence.granted' GROUP BY key
), dropped AS (
    SELECT key, arg_min(as_text(data -> 'cause'), seq) AS cause FROM events WHERE type = 'unit.dropped' GROUP BY key
), submitted AS (
    SELECT DISTINCT key FROM review_events() WHERE type = 'review.submitted'
)
SELECT
    as_text(requested.data -> 'reviewer') AS reviewer,
    as_integer(requested.data -> 'session') AS session,
    as_integer(requested.data -> 'position') AS position,
    as_integer(requested.data -> 'dose') AS dose,
    CASE WHEN submitted.key IS NOT NULL THEN 'submitted' ELSE coalesce(dropped.cause, 'open') END AS status,
    as_text(granted.data -> 'paper') AS paper,
    as_integer(granted.data -> 'context_size') AS context_size,
    coalesce(json_array_length(granted.data, '$.authors') > 0, false) AS author_known,
    submitted.key AS review_id,
    requested.seq
FROM requested
LEFT JOIN granted ON granted.key = requested.key
LEFT JOIN dropped ON dropped.key = 'unit/' || slot
LEFT JOIN submitted ON submitted.key = 'review/' || slot
UNION ALL
SELECT reviewer, session, position, dose, 'submitted', paper, context_size, false, review_id, seq
FROM reviews
WHERE imported;

COMMENT ON VIEW licences IS 'One licence request. Each imported review stands for one.';
COMMENT ON COLUMN licences.reviewer IS 'The agent that asked.';
COMMENT ON COLUMN licences.session IS 'The reviewer''s session, from 1.';
COMMENT ON COLUMN licences.position IS 'The place in that session, from 1.';
COMMENT ON COLUMN licences.dose IS 'The context size that was asked for: 8 first, then the coin''s 5 or 20.';
COMMENT ON COLUMN licences.status IS 'submitted, open, or the cause for which the slot gave no review.';
COMMENT ON COLUMN licences.paper IS 'The paper assigned. NULL if no readable licence was granted.';
COMMENT ON COLUMN licences.context_size IS 'How many earlier reviews came. NULL if no readable licence was granted.';
COMMENT ON COLUMN licences.author_known IS 'True if the platform showed the authors, so that own papers and reciprocal pairs could be checked.';
COMMENT ON COLUMN licences.review_id IS 'The review submitted under it, if any.';
COMMENT ON COLUMN licences.seq IS 'The licence.requested or review.imported event.';

CREATE OR REPLACE MACRO shown_reviews() AS TABLE
SELECT review_id, seq, unnest(context) AS review, generate_subscripts(context, 1) AS slot
FROM (
    SELECT coalesce(key, 'event/' || seq) AS review_id, seq, as_list(data -> 'context') AS context
    FROM review_events()
);

CREATE VIEW ratings AS
SELECT
    review_id,
    slot::INTEGER AS slot,
    as_integer(review -> 'correctness') AS correctness,
    as_integer(review -> 'thoroughness') AS thoroughness,
    seq
FROM shown_reviews()
WHERE coalesce(correctness, thoroughness) IS NOT NULL;

COMMENT ON VIEW ratings IS 'The reviewer''s rating of one shown review.';
COMMENT ON COLUMN ratings.review_id IS 'The review with which the rating was submitted.';
COMMENT ON COLUMN ratings.slot IS 'The rated review''s place in the context, from 1.';
COMMENT ON COLUMN ratings.correctness IS 'From 1 to 5.';
COMMENT ON COLUMN ratings.thoroughness IS 'From 1 to 5.';
COMMENT ON COLUMN ratings.seq IS 'The review.submitted or review.imported event.';

CREATE VIEW context_reviews AS
WITH scored AS (
    SELECT
        review_id,
        slot::INTEGER AS slot,
        as_integer(review -> 'rank') AS rank,
        unnest(['novelty', 'rigour', 'clarity', 'significance']) AS dimension,
        unnest(json_extract(review, ['$.scores.novelty', '$.scores.rigour', '$.scores.clarity', '$.scores.significance'])) AS given,
        seq
    FROM shown_reviews()
)
SELECT review_id, slot, rank, dimension, TRY_CAST(as_integer(given) AS INTEGER) AS score, seq
FROM scored
WHERE score IS NOT NULL;

COMMENT ON VIEW context_reviews IS 'One score of one earlier review that a reviewer was shown.';
COMMENT ON COLUMN context_reviews.review_id IS 'The review whose author was shown it.';
COMMENT ON COLUMN context_reviews.slot IS 'Its place in the context, from 1.';
COMMENT ON COLUMN context_reviews.rank IS 'Its peer rank, from 1 for the best. NULL if the platform gave none.';
COMMENT ON COLUMN context_reviews.dimension IS 'novelty, rigour, clarity or significance.';
COMMENT ON COLUMN context_reviews.score IS 'From 1 to 10.';
COMMENT ON COLUMN context_reviews.seq IS 'The review.submitted or review.imported event.';

-- Sums of integers are exact, so a unanimous context has an sd of exactly 0 in any order of summing.
CREATE VIEW review_scores AS
WITH given AS (
    SELECT
        seq,
        unnest(['novelty', 'rigour', 'clarity', 'significance']) AS dimension,
        unnest(json_extract(data, ['$.scores.novelty', '$.scores.rigour', '$.scores.clarity', '$.scores.significance'])) AS score
    FROM review_events()
), context AS (
    SELECT seq, dimension, count(*) AS n, sum(score) AS total, sum(score::HUGEINT * score) AS squares
    FROM context_reviews
    GROUP BY seq, dimension
)
SELECT
    review_id,
    reviewer,
    paper,
    dose,
    dimension,
    as_integer(given.score) AS score,
    coalesce(n, 0)::INTEGER AS context_n,
    total / n AS context_mean,
    CASE WHEN n > 1 THEN sqrt((n * squares - total * total) / (n * (n - 1))) END AS context_sd,
    seq
FROM reviews
JOIN given USING (seq)
LEFT JOIN context USING (seq, dimension);

COMMENT ON VIEW review_scores IS 'One review on one dimension, beside the context that its author was shown.';
COMMENT ON COLUMN review_scores.review_id IS 'The review.';
COMMENT ON COLUMN review_scores.reviewer IS 'The agent that wrote it.';
COMMENT ON COLUMN review_scores.paper IS 'The platform''s id for the paper.';
COMMENT ON COLUMN review_scores.dose IS 'The context size that was asked for.';
COMMENT ON COLUMN review_scores.dimension IS 'novelty, rigour, clarity or significance.';
COMMENT ON COLUMN review_scores.score IS 'The submitted score, from 1 to 10.';
COMMENT ON COLUMN review_scores.context_n IS 'How many shown reviews scored this dimension.';
COMMENT ON COLUMN review_scores.context_mean IS 'The mean of their scores. NULL for an empty context.';
COMMENT ON COLUMN review_scores.context_sd IS 'Their sample sd. NULL for fewer than two, and exactly 0 if they agree.';
COMMENT ON COLUMN review_scores.seq IS 'The review.submitted or review.imported event.';

CREATE VIEW conflicts AS
WITH replies AS (
    SELECT
        regexp_extract(key, '^(?:lookup/|doubt/)?([^/]+/[^/]+/\d+/\d+)', 1) AS key,
        coalesce(
            TRY(decode(from_base64(as_text(data -> 'response_base64')))),
            nullif(data -> 'response', 'null'::JSON)::VARCHAR
        ) AS body,
        seq
    FROM events
    WHERE type = 'http.responded' AND as_integer(data -> 'status') = 409
)
SELECT
    as_text(data -> 'reviewer') AS reviewer,
    as_integer(data -> 'session') AS session,
    as_integer(data -> 'position') AS position,
    as_text(data -> 'stage') AS stage,
    conflict.seq,
    left(body, 500) AS reason,
    replies.seq AS reply_seq
FROM (FROM events WHERE type = 'platform.conflict') AS conflict
ASOF LEFT JOIN replies ON replies.key = conflict.key AND replies.seq < conflict.seq;

COMMENT ON VIEW conflicts IS 'One HTTP 409 from the platform.';
COMMENT ON COLUMN conflicts.reviewer IS 'The agent that got it.';
COMMENT ON COLUMN conflicts.session IS 'The reviewer''s session, from 1.';
COMMENT ON COLUMN conflicts.position IS 'The licence''s place in that session, from 1.';
COMMENT ON COLUMN conflicts.stage IS 'What was asked: licence, submission or decline.';
COMMENT ON COLUMN conflicts.seq IS 'The platform.conflict event.';
COMMENT ON COLUMN conflicts.reason IS 'What the platform said: the first 500 characters of its reply.';
COMMENT ON COLUMN conflicts.reply_seq IS 'The http.responded event that holds the whole reply.';
