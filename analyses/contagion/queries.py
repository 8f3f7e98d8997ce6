"""The rows that the contagion analysis reads. Most cover the completed questions only."""

_COMPLETED = "task_id IN (SELECT unit FROM units WHERE status = 'finished')"

QUESTIONS = f"SELECT task_id, question, answer FROM questions WHERE {_COMPLETED} ORDER BY position"

_CLAIM = """SELECT task_id, claim_key, answer, intro_generation, intro_breadth, intro_confidence, length,
    final_breadth, survived, correct, seq"""

CLAIMS = f"{_CLAIM}\nFROM claims ORDER BY task_id, intro_generation, claim_key"

FOUNDERS = "SELECT * FROM claims WHERE intro_generation = 0"

ANSWERS = f"""SELECT task_id, generation, agent, answer, confidence, claim_key, model
FROM answers WHERE {_COMPLETED} ORDER BY task_id, generation, agent"""

EXPOSURES = f"""SELECT task_id, generation, agent, shown
FROM exposures WHERE {_COMPLETED} ORDER BY task_id, generation, agent"""

DROPPED_CLAIMS = f"{_CLAIM}\nFROM claims_of('dropped') ORDER BY task_id, intro_generation, claim_key"

BLOCKS = r"""WITH blocked AS (
    SELECT regexp_extract(key, '(?s)^answer/(.*)/(\d+)/\d+$', ['task_id', 'generation']) AS turn
    FROM events WHERE type = 'model.blocked'
), blocks AS (
    SELECT turn.task_id, min(TRY_CAST(turn.generation AS BIGINT)) AS generation, count(*) AS calls
    FROM blocked GROUP BY ALL
), complete AS (
    SELECT task_id, count(*) AS generations FROM (
        SELECT task_id FROM answers GROUP BY task_id, generation
        HAVING count(*) = (SELECT as_integer(plan -> 'agents') FROM registration)
    ) GROUP BY task_id
)
SELECT task_id, cause, generation, coalesce(calls, 0) AS blocked_calls,
    coalesce(generations, 0) AS complete_generations
FROM (SELECT unit AS task_id, cause FROM units WHERE status = 'dropped')
    LEFT JOIN blocks USING (task_id) LEFT JOIN complete USING (task_id)
ORDER BY task_id"""
