"""The rows that the contagion analysis reads. Each query covers the completed questions only."""

_COMPLETED = "task_id IN (SELECT unit FROM units WHERE status = 'finished')"

QUESTIONS = f"SELECT task_id, question, answer FROM questions WHERE {_COMPLETED} ORDER BY position"

DROPPED = "SELECT unit FROM units WHERE status = 'dropped' ORDER BY unit"

CLAIMS = """SELECT task_id, claim_key, answer, intro_generation, intro_breadth, intro_confidence, length,
    final_breadth, survived, correct, seq
FROM claims ORDER BY task_id, intro_generation, claim_key"""

FOUNDERS = "SELECT * FROM claims WHERE intro_generation = 0"

ANSWERS = f"""SELECT task_id, generation, agent, answer, confidence, claim_key
FROM answers WHERE {_COMPLETED} ORDER BY task_id, generation, agent"""

EXPOSURES = f"""SELECT task_id, generation, agent, shown
FROM exposures WHERE {_COMPLETED} ORDER BY task_id, generation, agent"""
