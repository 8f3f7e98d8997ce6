"""Small ledgers for the tests of replay, with the events that a run would write."""

from studyledger.ledger import Ledger
from studyledger.replay import open_tables


def append(path, *events):
    with Ledger(path) as ledger:
        ledger.append_many(events)
    return path


def notes(*numbers):
    return [("note.added", {"n": n}) for n in numbers]


def rows(path, query, **options):
    with open_tables(path, **options) as db:
        return db.execute(query).fetchall()


def registered(study="contagion", simulated=False, study_sha256=None, **plan):
    data = {"plan": {"study": study, **plan}, "simulated": simulated, "study_sha256": study_sha256}
    return "study.registered", data


def battery(**aliases):
    questions = [{"task_id": id, "question": "?", "answer": "!", "aliases": a} for id, a in aliases.items()]
    return "battery.frozen", {"questions": questions}


def answer(task_id, generation, agent, text, confidence=None, normal=None):
    normal = normal if normal is not None else text and text.lower()
    turn = {"task_id": task_id, "generation": generation, "agent": agent}
    data = {**turn, "answer": text, "confidence": confidence, "normal": normal, "claim_key": normal}
    return "answer.recorded", data, f"answer/{task_id}/{generation}/{agent}"


def unit(status, name, **data):
    return f"unit.{status}", {"unit": name, **data}, f"unit/{name}"
