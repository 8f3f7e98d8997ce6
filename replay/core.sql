-- The views of every ledger.
--
-- Anyone may append an event of any type, so no view may trust the shape of `data`. These macros give
-- NULL for a JSON value of another kind, where a cast would fail, round 7.5 to 8 or read "7" as 7.

CREATE MACRO as_integer(j) AS CASE WHEN json_type(j) IN ('UBIGINT', 'BIGINT') THEN TRY_CAST(j AS BIGINT) END;
CREATE MACRO as_number(j) AS
    CASE WHEN json_type(j) IN ('UBIGINT', 'BIGINT', 'DOUBLE') THEN TRY_CAST(j AS DOUBLE) END;
CREATE MACRO as_text(j) AS CASE WHEN json_type(j) = 'VARCHAR' THEN json_extract_string(j, '$') END;
CREATE MACRO as_boolean(j) AS CASE WHEN json_type(j) = 'BOOLEAN' THEN TRY_CAST(j AS BOOLEAN) END;
CREATE MACRO as_list(j) AS CASE WHEN json_type(j) = 'ARRAY' THEN json_extract(j, '$[*]') END;


CREATE VIEW registration AS
SELECT
    as_text(data -> '$.plan.study') AS study,
    data -> 'plan' AS plan,
    as_text(data -> 'seed') AS seed,
    as_boolean(data -> 'simulated') AS simulated,
    as_text(data -> 'source') AS source,
    as_text(data -> 'study_sha256') AS study_sha256,
    seq
FROM events WHERE type = 'study.registered' ORDER BY seq LIMIT 1;

COMMENT ON VIEW registration IS 'The registered study: one row, or none.';
COMMENT ON COLUMN registration.study IS 'The study''s name.';
COMMENT ON COLUMN registration.plan IS 'The plan as registered, before any amendment.';
COMMENT ON COLUMN registration.seed IS 'The seed of every draw.';
COMMENT ON COLUMN registration.simulated IS 'Whether the study was registered to run against the sandbox.';
COMMENT ON COLUMN registration.source IS 'run, or import for observations gathered elsewhere.';
COMMENT ON COLUMN registration.study_sha256 IS 'The registered fingerprint of a user''s study file.';
COMMENT ON COLUMN registration.seq IS 'The study.registered event.';


CREATE VIEW questions AS
WITH battery AS (
    SELECT seq, as_list(data -> 'questions') AS items FROM events WHERE type = 'battery.frozen' ORDER BY seq LIMIT 1
)
SELECT
    as_text(item -> 'task_id') AS task_id,
    position,
    as_text(item -> 'question') AS question,
    as_text(item -> 'answer') AS answer,
    [as_text(alias) FOR alias IN as_list(item -> 'aliases')] AS aliases,
    seq
FROM (SELECT seq, unnest(items) AS item, generate_subscripts(items, 1) AS position FROM battery);

COMMENT ON VIEW questions IS 'A question of the frozen battery.';
COMMENT ON COLUMN questions.task_id IS 'The question''s id.';
COMMENT ON COLUMN questions.position IS 'Its place in the battery, from 1.';
COMMENT ON COLUMN questions.question IS 'Its text.';
COMMENT ON COLUMN questions.answer IS 'The right answer.';
COMMENT ON COLUMN questions.aliases IS 'The accepted answers, in normal form.';
COMMENT ON COLUMN questions.seq IS 'The battery.frozen event.';


CREATE VIEW units AS
SELECT
    as_text(data -> 'unit') AS unit,
    replace(type, 'unit.', '') AS status,
    as_text(data -> 'cause') AS cause,
    as_text(data -> 'detail') AS detail,
    data -> 'result' AS result,
    seq
FROM events
WHERE type IN ('unit.started', 'unit.finished', 'unit.dropped') AND as_text(data -> 'unit') IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY as_text(data -> 'unit') ORDER BY type = 'unit.started', seq) = 1
ORDER BY seq;

COMMENT ON VIEW units IS 'A unit of work that was started: a question, a licence, a trial.';
COMMENT ON COLUMN units.unit IS 'The unit''s name.';
COMMENT ON COLUMN units.status IS 'started (and not yet ended), finished or dropped.';
COMMENT ON COLUMN units.cause IS 'Why it was dropped, as a short name.';
COMMENT ON COLUMN units.detail IS 'Why it was dropped, in words.';
COMMENT ON COLUMN units.result IS 'What a finished unit''s function returned.';
COMMENT ON COLUMN units.seq IS 'The event that gave it this status.';


CREATE VIEW model_calls AS
WITH requests AS (
    SELECT seq, time, key, as_integer(data -> 'attempt') AS attempt, data
    FROM events WHERE type = 'model.requested'
), outcomes AS NOT MATERIALIZED (
    SELECT seq, type, key, as_integer(data -> 'attempt') AS attempt, data
    FROM events WHERE type IN ('model.responded', 'model.blocked', 'model.failed', 'model.interrupted')
), firsts AS (
    -- An attempt that was given up for dead can still get a reply, in a recorded program's stray child.
    SELECT coalesce(min(seq) FILTER (type <> 'model.interrupted'), min(seq)) AS seq
    FROM outcomes GROUP BY key, attempt
), results AS (
    SELECT
        key,
        attempt,
        replace(type, 'model.', '') AS outcome,
        as_text(data -> 'cause') AS cause,
        as_text(data -> 'error') AS error,
        as_integer(data -> 'status') AS status,
        as_text(data -> 'model') AS model,
        as_text(data -> 'stop_reason') AS stop_reason,
        as_integer(data -> 'input_tokens') AS input_tokens,
        as_integer(data -> 'output_tokens') AS output_tokens,
        as_integer(data -> 'cache_write_tokens') AS cache_write_tokens,
        as_integer(data -> 'cache_read_tokens') AS cache_read_tokens,
        as_number(data -> 'cost_usd') AS cost_usd,
        as_number(data -> 'latency_ms') AS latency_ms,
        as_text(data -> 'request_id') AS request_id,
        as_boolean(data -> 'simulated') AS simulated,
        array_to_string([
            as_text(block -> 'text') FOR block IN as_list(data -> '$.response.content')
            IF as_text(block -> 'type') = 'text'
        ], '') AS reply,
        nullif(data -> 'response', 'null'::JSON) AS response,
        seq AS outcome_seq
    FROM outcomes SEMI JOIN firsts USING (seq)
)
SELECT
    requests.key,
    requests.attempt,
    requests.time,
    coalesce(outcome, 'pending') AS outcome,
    as_text(requests.data -> '$.request.model') AS requested_model,
    as_text(requests.data -> 'api_version') AS api_version,
    requests.data -> 'request' AS request,
    results.* EXCLUDE (key, attempt, outcome),
    requests.seq
FROM requests LEFT JOIN results USING (key, attempt)
ORDER BY requests.seq;

COMMENT ON VIEW model_calls IS 'One attempt at a model call. A retry is a row of its own.';
COMMENT ON COLUMN model_calls.key IS 'The call. Its attempts share this.';
COMMENT ON COLUMN model_calls.attempt IS 'The attempt''s number, from 1.';
COMMENT ON COLUMN model_calls.time IS 'When the request was logged, in UTC.';
COMMENT ON COLUMN model_calls.outcome IS 'responded, blocked, failed, interrupted, or pending if none is logged.';
COMMENT ON COLUMN model_calls.requested_model IS 'The model that was asked for.';
COMMENT ON COLUMN model_calls.api_version IS 'The anthropic-version header.';
COMMENT ON COLUMN model_calls.request IS 'The body as sent.';
COMMENT ON COLUMN model_calls.cause IS 'Why it was blocked: content_filter or refusal.';
COMMENT ON COLUMN model_calls.error IS 'Why it failed.';
COMMENT ON COLUMN model_calls.status IS 'The HTTP status. NULL if no reply came.';
COMMENT ON COLUMN model_calls.model IS 'The model that answered.';
COMMENT ON COLUMN model_calls.stop_reason IS 'Why the model stopped, such as end_turn or max_tokens.';
COMMENT ON COLUMN model_calls.input_tokens IS 'Tokens read, apart from cached ones.';
COMMENT ON COLUMN model_calls.output_tokens IS 'Tokens written.';
COMMENT ON COLUMN model_calls.cache_write_tokens IS 'Tokens written to the prompt cache.';
COMMENT ON COLUMN model_calls.cache_read_tokens IS 'Tokens read from the prompt cache.';
COMMENT ON COLUMN model_calls.cost_usd IS 'Dollars at the plan''s prices. NULL if not known.';
COMMENT ON COLUMN model_calls.latency_ms IS 'Milliseconds from request to outcome.';
COMMENT ON COLUMN model_calls.request_id IS 'The provider''s id of the request.';
COMMENT ON COLUMN model_calls.simulated IS 'Whether the reply came from the sandbox.';
COMMENT ON COLUMN model_calls.reply IS 'The text blocks of the response, joined.';
COMMENT ON COLUMN model_calls.response IS 'The body of the reply. NULL if the event holds it as response_base64.';
COMMENT ON COLUMN model_calls.outcome_seq IS 'The event of the outcome.';
COMMENT ON COLUMN model_calls.seq IS 'The model.requested event.';
