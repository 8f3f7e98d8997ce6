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

-- The characters in a text field of an event. In a withheld copy, the text's placeholder gives their number.
CREATE MACRO text_length(data, field) AS coalesce(
    CASE WHEN as_boolean(data -> '_withheld') THEN
        TRY_CAST(regexp_extract(as_text(data -> field), '^\[withheld \d+: (\d+) characters\]$', 1) AS BIGINT)
    END,
    length(as_text(data -> field))
);


CREATE VIEW registration AS
SELECT
    as_text(data -> '$.plan.study') AS study,
    data -> 'plan' AS plan,
    coalesce(
        as_text(data -> 'seed'),
        (SELECT as_text(stamp.data -> 'seed') FROM events AS stamp WHERE stamp.type = 'study.stamped' ORDER BY stamp.seq LIMIT 1)
    ) AS seed,
    as_boolean(data -> 'simulated') AS simulated,
    as_text(data -> 'source') AS source,
    as_text(data -> 'study_sha256') AS study_sha256,
    seq
FROM events WHERE type = 'study.registered' ORDER BY seq LIMIT 1;

COMMENT ON VIEW registration IS 'The registered study: one row, or none.';
COMMENT ON COLUMN registration.study IS 'The study''s name.';
COMMENT ON COLUMN registration.plan IS 'The plan as registered, before any amendment.';
COMMENT ON COLUMN registration.seed IS 'The seed of every draw, from the registration or else from the first timestamp.';
COMMENT ON COLUMN registration.simulated IS 'Whether the study was registered to run against the sandbox.';
COMMENT ON COLUMN registration.source IS 'run, or import for observations gathered elsewhere.';
COMMENT ON COLUMN registration.study_sha256 IS 'The registered fingerprint of a user''s study file.';
COMMENT ON COLUMN registration.seq IS 'The study.registered event.';


CREATE VIEW item_rows AS
SELECT "table", id, row_number() OVER (PARTITION BY "table" ORDER BY seq) AS position, "values", seq
FROM (
    SELECT as_text(data -> 'table') AS "table", as_text(data -> 'id') AS id, data -> 'values' AS "values", seq
    FROM events
    WHERE type = 'row.frozen' AND "table" IS NOT NULL AND id IS NOT NULL AND json_type("values") = 'OBJECT'
    QUALIFY row_number() OVER (PARTITION BY "table", id ORDER BY seq) = 1
)
ORDER BY seq;

COMMENT ON VIEW item_rows IS 'A row of any frozen table. Each such table is also a view under its own name.';
COMMENT ON COLUMN item_rows."table" IS 'The table''s name in the plan.';
COMMENT ON COLUMN item_rows.id IS 'The row''s id.';
COMMENT ON COLUMN item_rows.position IS 'Its place in the table, from 1.';
COMMENT ON COLUMN item_rows."values" IS 'Its cells, as a JSON object.';
COMMENT ON COLUMN item_rows.seq IS 'The row.frozen event.';


CREATE VIEW questions AS
WITH in_one_event AS (
    SELECT seq, as_list(data -> 'questions') AS items FROM events WHERE type = 'battery.frozen' ORDER BY seq LIMIT 1
)
SELECT
    as_text(item -> 'task_id') AS task_id,
    position,
    as_text(item -> 'question') AS question,
    as_text(item -> 'answer') AS answer,
    [as_text(alias) FOR alias IN as_list(item -> 'aliases')] AS aliases,
    seq
FROM (
    SELECT seq, unnest(items) AS item, generate_subscripts(items, 1) AS position FROM in_one_event
    UNION ALL
    -- A row that is added after the battery was frozen is no part of it.
    SELECT seq, "values", position FROM item_rows
    WHERE "table" = 'battery' AND NOT EXISTS (FROM in_one_event WHERE items IS NOT NULL OR seq < item_rows.seq)
)
ORDER BY position;

COMMENT ON VIEW questions IS 'A question of the frozen battery.';
COMMENT ON COLUMN questions.task_id IS 'The question''s id.';
COMMENT ON COLUMN questions.position IS 'Its place in the battery, from 1.';
COMMENT ON COLUMN questions.question IS 'Its text.';
COMMENT ON COLUMN questions.answer IS 'The right answer.';
COMMENT ON COLUMN questions.aliases IS 'The accepted answers, in normal form.';
COMMENT ON COLUMN questions.seq IS 'The event that froze it.';


CREATE VIEW units AS
SELECT
    as_text(data -> 'unit') AS unit,
    replace(type, 'unit.', '') AS status,
    as_text(data -> 'cause') AS cause,
    as_text(data -> 'detail') AS detail,
    data -> 'result' AS result,
    seq,
    arg_min(as_text(data -> 'phase'), seq) FILTER (type = 'unit.started')
        OVER (PARTITION BY as_text(data -> 'unit')) AS phase,
    as_text(data -> '_unit') AS parent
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
COMMENT ON COLUMN units.phase IS 'The phase of the study that it belongs to, if the protocol names one.';
COMMENT ON COLUMN units.parent IS 'The unit that it is inside of, if any.';


-- A ledger stores long text once, and a conversation turn by turn. These macros put such a request together again,
-- and give NULL if a part of it is missing. They work on one row at a time, after the joins, so DuckDB builds
-- the long strings only for the rows and queries that read them.

CREATE MACRO reference_filled(reference, text_keys, texts) AS [
    array_slice(to_json(slice)::VARCHAR, 2, -2)
    FOR slice IN [substring(
        texts[list_position(text_keys, 'text/' || reference[1])], reference[2]::BIGINT + 1, reference[3]::BIGINT
    )]
    IF length(slice) = reference[3]::BIGINT
][1];

CREATE MACRO piece_filled(piece, text_keys, texts) AS CASE
    WHEN regexp_matches(piece, '^[0-9a-f]+:[0-9]{1,9}:[0-9]{1,9}⟧') THEN
        reference_filled(string_split(split_part(piece, '⟧', 1), ':'), text_keys, texts)
        || substring(piece, instr(piece, '⟧') + 1)
    ELSE '⟦' || piece
END;

CREATE MACRO request_with_texts(data, text_keys, texts) AS CASE
    WHEN as_boolean(json_extract(data, 'texts')) THEN TRY_CAST(array_to_string(
        list_transform(
            string_split(json_extract(data, 'request')::VARCHAR, '⟦'),
            -- A line end in place of a missing text makes the whole no JSON, and so NULL.
            lambda piece, number: if(number = 1, piece, coalesce(piece_filled(piece, text_keys, texts), chr(10)))
        ),
        ''
    ) AS JSON)
    ELSE json_extract(data, 'request')
END;

CREATE MACRO conversation_joined(requests, path) AS CASE
    WHEN list_bool_and([as_list(json_extract(request, path)) IS NOT NULL FOR request IN requests]) THEN
        json_set(requests[-1], path, to_json(flatten([as_list(json_extract(request, path)) FOR request IN requests])))
END;

-- For each request that continues another: the data of the requests of its conversation, up to its own.
CREATE MACRO conversations_so_far() AS TABLE
WITH RECURSIVE continued AS (
    SELECT seq, as_text(data -> '_unit') AS unit, as_text(data -> '$.continues.key') AS earlier
    FROM events WHERE type = 'model.requested' AND earlier IS NOT NULL
), links AS MATERIALIZED (
    SELECT continued.seq, first.seq AS earlier_seq
    FROM continued JOIN (
        SELECT as_text(data -> '_unit') AS unit, key, min(seq) AS seq FROM events
        WHERE type = 'model.requested' AND key IN (SELECT earlier FROM continued) GROUP BY ALL
    ) AS first ON key = earlier AND first.unit IS NOT DISTINCT FROM continued.unit AND first.seq < continued.seq
), parts AS (
    SELECT seq, seq AS part_seq FROM continued
    UNION ALL
    SELECT parts.seq, earlier_seq FROM parts JOIN links ON links.seq = part_seq
)
SELECT parts.seq, list(data ORDER BY part_seq) AS turns
FROM parts JOIN events ON events.seq = part_seq GROUP BY parts.seq;


CREATE VIEW model_calls AS
WITH requests AS (
    SELECT
        seq, time, key, data,
        as_text(step[1]) AS unit,
        as_integer(step[2]) AS attempt,
        coalesce(as_text(data -> 'model'), as_text(data -> '$.request.model')) AS requested_model,
        as_text(data -> 'api_version') AS api_version,
        coalesce(as_text(data -> 'api'), 'anthropic') AS api,
        as_integer(data -> 'reused') AS reused_seq
    FROM (SELECT *, json_extract(data, ['_unit', 'attempt']) AS step FROM events WHERE type = 'model.requested')
), outcomes AS NOT MATERIALIZED (
    SELECT seq, type, key, data, as_text(step[1]) AS unit, as_integer(step[2]) AS attempt
    FROM (
        SELECT *, json_extract(data, ['_unit', 'attempt']) AS step FROM events
        WHERE type IN ('model.responded', 'model.blocked', 'model.failed', 'model.interrupted')
    )
), firsts AS (
    -- An attempt that was given up for dead can still get a reply, in a recorded program's stray child.
    SELECT coalesce(min(seq) FILTER (type <> 'model.interrupted'), min(seq)) AS seq
    FROM outcomes GROUP BY unit, key, attempt
), results AS (
    SELECT
        unit,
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
        -- Older ledgers have neither `text` nor `truncated`, and all their calls are Anthropic's.
        coalesce(as_text(data -> 'text'), array_to_string([
            as_text(block -> 'text') FOR block IN as_list(data -> '$.response.content')
            IF as_text(block -> 'type') = 'text'
        ], '')) AS reply,
        nullif(data -> 'response', 'null'::JSON) AS response,
        seq AS outcome_seq,
        coalesce(as_boolean(data -> 'truncated'), stop_reason = 'max_tokens') AS truncated,
        as_integer(data -> 'reasoning_tokens') AS reasoning_tokens,
        as_boolean(data -> 'fits_schema') AS fits_schema,
        as_boolean(data -> 'batch') AS batch
    FROM outcomes SEMI JOIN firsts USING (seq)
), attempts AS (
    -- Joined apart from stored_texts: a join after that one would copy all the texts for each row.
    SELECT requests.*, turns, results.* EXCLUDE (unit, key, attempt)
    FROM requests
    LEFT JOIN results
        ON results.key = requests.key AND results.attempt = requests.attempt
        AND results.unit IS NOT DISTINCT FROM requests.unit
    LEFT JOIN conversations_so_far() AS conversation ON conversation.seq = requests.seq
), stored_texts AS (
    SELECT list(key) AS text_keys, list(text) AS texts
    FROM (SELECT key, arg_min(as_text(data -> 'text'), seq) AS text FROM events WHERE type = 'text.stored' GROUP BY key)
)
SELECT
    key,
    attempt,
    time,
    coalesce(outcome, 'pending') AS outcome,
    requested_model,
    api_version,
    CASE
        WHEN turns IS NULL THEN request_with_texts(data, text_keys, texts)
        WHEN as_text(turns[1] -> '$.continues.key') IS NULL THEN conversation_joined(
            [request_with_texts(turn, text_keys, texts) FOR turn IN turns],
            '$.' || nullif(regexp_extract(as_text(data -> '$.continues.field'), '^\w+$'), '')
        )
    END AS request,
    cause, error, status, model, stop_reason, input_tokens, output_tokens, cache_write_tokens, cache_read_tokens,
    cost_usd, latency_ms, request_id, simulated, reply, response, outcome_seq, seq,
    api,
    unit,
    coalesce(truncated, false) AS truncated,
    reused_seq IS NOT NULL AS reused,
    reused_seq,
    reasoning_tokens,
    fits_schema,
    coalesce(batch, false) AS batch
FROM attempts, stored_texts
ORDER BY seq;

COMMENT ON VIEW model_calls IS 'One attempt at a model call. A retry is a row of its own.';
COMMENT ON COLUMN model_calls.key IS 'The call''s name within its unit. Its attempts share this.';
COMMENT ON COLUMN model_calls.attempt IS 'The attempt''s number, from 1.';
COMMENT ON COLUMN model_calls.time IS 'When the request was logged, in UTC.';
COMMENT ON COLUMN model_calls.outcome IS 'responded, blocked, failed, interrupted, or pending if none is logged.';
COMMENT ON COLUMN model_calls.requested_model IS 'The model that was asked for.';
COMMENT ON COLUMN model_calls.api_version IS 'The version header, for an API that has one.';
COMMENT ON COLUMN model_calls.request IS 'The whole body as sent. NULL if a part of it is not in the ledger.';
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
COMMENT ON COLUMN model_calls.reply IS 'The text of the reply, without any reasoning.';
COMMENT ON COLUMN model_calls.response IS 'The body of the reply. NULL if the event holds it as response_base64.';
COMMENT ON COLUMN model_calls.outcome_seq IS 'The event of the outcome.';
COMMENT ON COLUMN model_calls.seq IS 'The model.requested event.';
COMMENT ON COLUMN model_calls.api IS 'The wire format: anthropic, openai-chat, openai-responses or gemini.';
COMMENT ON COLUMN model_calls.unit IS 'The unit that made the call. NULL outside a unit, and in ledgers that do not say.';
COMMENT ON COLUMN model_calls.truncated IS 'Whether the reply was cut off at a limit on tokens.';
COMMENT ON COLUMN model_calls.reused IS 'Whether it was taken over from an earlier ledger, and so not paid for again.';
COMMENT ON COLUMN model_calls.reused_seq IS 'Its event in that earlier ledger.';
COMMENT ON COLUMN model_calls.reasoning_tokens IS 'Tokens spent on reasoning, if the provider counts them apart.';
COMMENT ON COLUMN model_calls.fits_schema IS 'Whether the reply fits the schema that was asked for. NULL if none was.';
COMMENT ON COLUMN model_calls.batch IS 'Whether it was answered in a provider''s batch.';
