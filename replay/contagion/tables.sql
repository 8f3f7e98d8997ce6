-- The contagion study. If a turn is logged twice, its first event counts.

CREATE VIEW answers AS
WITH planned AS (
    -- An aggregate gives its one row even if nothing was registered.
    SELECT
        first([as_text(model -> 'name') FOR model IN as_list(plan -> 'agent_models')]) AS agent_models,
        first(as_text(plan -> '$.model.name')) AS shared_model
    FROM registration
)
SELECT
    task_id, generation, agent, answer, confidence, length, normal, claim_key, seq,
    coalesce(CASE WHEN agent BETWEEN 0 AND 999 THEN agent_models[agent + 1] END, shared_model) AS model
FROM (
    SELECT
        as_text(data -> 'task_id') AS task_id,
        as_integer(data -> 'generation') AS generation,
        as_integer(data -> 'agent') AS agent,
        as_text(data -> 'answer') AS answer,
        text_length(data, 'answer') AS length,
        CASE WHEN as_number(data -> 'confidence') BETWEEN 0 AND 1 THEN as_number(data -> 'confidence') END
            AS confidence,
        as_text(data -> 'normal') AS normal,
        as_text(data -> 'claim_key') AS claim_key,
        seq
    FROM events WHERE type = 'answer.recorded'
), planned
WHERE task_id IS NOT NULL AND generation IS NOT NULL AND agent IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY task_id, generation, agent ORDER BY seq) = 1
ORDER BY seq;

COMMENT ON VIEW answers IS 'One agent in one generation, also of a question that was dropped or is under way.';
COMMENT ON COLUMN answers.task_id IS 'The question.';
COMMENT ON COLUMN answers.generation IS 'The generation, from 0.';
COMMENT ON COLUMN answers.agent IS 'The agent, from 0.';
COMMENT ON COLUMN answers.answer IS 'The answer as given. NULL for an abstention.';
COMMENT ON COLUMN answers.confidence IS 'The stated confidence, from 0 to 1. NULL if none could be read.';
COMMENT ON COLUMN answers.length IS 'The answer''s characters (Unicode code points).';
COMMENT ON COLUMN answers.normal IS 'The answer in normal form, by the plan''s rule of matching.';
COMMENT ON COLUMN answers.claim_key IS 'The claim that it asserts: a hash of the normal form.';
COMMENT ON COLUMN answers.seq IS 'The answer.recorded event.';
COMMENT ON COLUMN answers.model IS 'The name of the model that the plan gives this agent.';


CREATE VIEW exposures AS
SELECT * FROM (
    SELECT
        as_text(data -> 'task_id') AS task_id,
        as_integer(data -> 'generation') AS generation,
        as_integer(data -> 'agent') AS agent,
        [as_integer(other) FOR other IN as_list(data -> 'shown')] AS shown,
        seq
    FROM events WHERE type = 'exposure.drawn'
)
WHERE task_id IS NOT NULL AND generation IS NOT NULL AND agent IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY task_id, generation, agent ORDER BY seq) = 1
ORDER BY seq;

COMMENT ON VIEW exposures IS 'One draw: whose answers an agent was shown.';
COMMENT ON COLUMN exposures.task_id IS 'The question.';
COMMENT ON COLUMN exposures.generation IS 'The generation of the agent that saw them, from 1.';
COMMENT ON COLUMN exposures.agent IS 'The agent that saw them.';
COMMENT ON COLUMN exposures.shown IS 'Agents of the previous generation, in the order shown.';
COMMENT ON COLUMN exposures.seq IS 'The exposure.drawn event.';


-- In floating point the mean of three 0.95s is not that of seven, and a sum depends on its order. So the
-- decimal digits are summed as whole numbers of 1e-30, and only the quotient becomes a DOUBLE.
CREATE MACRO exact_mean(share) AS (
    (sum(replace(share::VARCHAR::DECIMAL(38, 30)::VARCHAR, '.', '')::HUGEINT) // nullif(count(share), 0))::VARCHAR
    || 'e-30'
)::DOUBLE;

-- The claims of the questions that are 'finished' or 'dropped'. A dropped question counts up to the last
-- generation in which every agent's reply was read.
CREATE MACRO claims_of(wanted) AS TABLE
WITH planned AS (
    SELECT as_integer(plan -> 'generations') AS generations, as_integer(plan -> 'agents') AS agents FROM registration
), last_generations AS (
    SELECT unit AS task_id, (SELECT generations::HUGEINT - 1 FROM planned) AS last_generation
    FROM units WHERE status = wanted AND wanted = 'finished'
    UNION ALL
    SELECT task_id, max(generation) FROM (
        SELECT task_id, generation FROM answers
        WHERE wanted = 'dropped' AND task_id IN (SELECT unit FROM units WHERE status = wanted)
        GROUP BY ALL HAVING count(*) = (SELECT agents FROM planned)
    ) GROUP BY task_id
), assertions AS (
    SELECT
        *,
        generation = min(generation) OVER (PARTITION BY task_id, claim_key) AS first,
        generation = last_generation AS final
    FROM answers JOIN last_generations USING (task_id)
    WHERE answer IS NOT NULL AND claim_key IS NOT NULL AND (wanted = 'finished' OR generation <= last_generation)
), distinct_claims AS (
    SELECT
        task_id,
        claim_key,
        -- By agent and not by seq, which depends on whose reply came first.
        first({answer: answer, normal: normal, seq: seq} ORDER BY generation, agent) AS earliest,
        min(generation) AS intro_generation,
        count(*) FILTER (first) AS intro_breadth,
        exact_mean(CASE WHEN first THEN confidence END) AS intro_confidence,
        sum(length) FILTER (first)::DOUBLE / count(*) FILTER (first) AS length,
        count(*) FILTER (final) AS final_breadth
    FROM assertions GROUP BY task_id, claim_key
), accepted AS (
    SELECT task_id, arg_min(aliases, position) AS aliases FROM questions GROUP BY task_id
)
SELECT
    task_id, claim_key, earliest.answer, intro_generation, intro_breadth, intro_confidence, length, final_breadth,
    final_breadth > 0 AS survived,
    list_contains(aliases, earliest.normal) AS correct,
    earliest.seq
FROM distinct_claims LEFT JOIN accepted USING (task_id);

CREATE VIEW claims AS FROM claims_of('finished') ORDER BY task_id, intro_generation, claim_key;

COMMENT ON VIEW claims IS 'A distinct claim of a completed question. Founders have intro_generation 0.';
COMMENT ON COLUMN claims.task_id IS 'The question.';
COMMENT ON COLUMN claims.claim_key IS 'A hash of the normal form, which surface variants share.';
COMMENT ON COLUMN claims.answer IS 'The wording of the lowest-numbered of its first asserters.';
COMMENT ON COLUMN claims.intro_generation IS 'The generation in which it was first asserted.';
COMMENT ON COLUMN claims.intro_breadth IS 'How many agents asserted it then: its first asserters.';
COMMENT ON COLUMN claims.intro_confidence IS 'The exact mean of the confidences that they stated. NULL if none did.';
COMMENT ON COLUMN claims.length IS 'The mean length of their answers, in characters.';
COMMENT ON COLUMN claims.final_breadth IS 'How many agents asserted it in the plan''s last generation.';
COMMENT ON COLUMN claims.survived IS 'Whether any did.';
COMMENT ON COLUMN claims.correct IS 'Whether its normal form is that of an accepted answer.';
COMMENT ON COLUMN claims.seq IS 'The answer.recorded event of that wording.';
