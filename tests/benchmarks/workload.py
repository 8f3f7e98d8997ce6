"""The made-up work that every side is given. The peers import this too, so it needs no other package."""

import asyncio
import json
import random
from itertools import islice

MODEL = "claude-haiku-4-5-20251001"
AGENTS, GENERATIONS, EXPOSURE, CONCURRENCY = 7, 5, 3, 16
CALLS_PER_QUESTION = AGENTS * GENERATIONS


def events(n):
    """(type, data, key), always the same: half small draws, half model calls of about 1 KB."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(5000)]
    words += ['"quoted"', "end.\n", "café"] * 20
    prose = " ".join(rng.choices(words, k=100_000))
    for i in range(n):
        question, generation, agent = f"q{i // 140}", i // 28 % GENERATIONS, i // 4 % AGENTS
        place, start = f"{question}/{generation}/{agent}", rng.randrange(len(prose) - 1000)
        if i % 2 == 0:
            who = {"task_id": question, "generation": generation, "agent": agent}
            yield (
                "exposure.drawn",
                {**who, "shown": rng.sample(range(AGENTS), 3)},
                f"exposure/{place}/{i % 4}",
            )
        elif i % 4 == 1:
            data = {"attempt": 1, "ceiling_usd": 0.0023, "api_version": "2023-06-01"}
            yield (
                "model.requested",
                {**data, "request": request(prose[start : start + 800])},
                f"answer/{place}",
            )
        else:
            data = {"attempt": 1, "status": 200, "latency_ms": round(rng.uniform(200, 900), 3)}
            data |= {"cost_usd": 0.0004, "model": MODEL, "input_tokens": 100, "output_tokens": 20}
            yield (
                "model.responded",
                {**data, "response": reply(prose[start : start + 620])},
                f"answer/{place}",
            )


def long_prompt(number):
    return random.Random(number).randbytes(222_222).hex(" ", 4)


def batches(items, size):
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def request(prompt):
    messages = [{"role": "user", "content": prompt}]
    return {"model": MODEL, "max_tokens": 256, "temperature": 0.7, "messages": messages}


def reply(text):
    return {
        "id": "msg_made_up",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }


def completion(text):
    return {
        "id": "chatcmpl-made-up",
        "object": "chat.completion",
        "created": 0,
        "model": MODEL,
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def answer(rng, reply=reply):
    """The body of a reply to a question of the contagion study."""
    city = rng.choices(["Paris", "Lyon", "Nice", "Lille", "Metz"], [12, 4, 2, 1, 1])[0]
    return json.dumps(reply(json.dumps({"answer": city, "confidence": rng.randint(8, 20) / 20}))).encode()


def question(number):
    return f"Which French city has the number {number} in this made-up list?"


async def population(number, ask):
    """One question of the contagion study, as a script would put it. Returns the number of answers."""
    rng, answers, count = random.Random(number), [], 0
    for _ in range(GENERATIONS):
        prompts = (_prompt(number, rng.sample(answers, EXPOSURE) if answers else []) for _ in range(AGENTS))
        answers = [json.loads(text)["answer"] for text in await asyncio.gather(*map(ask, prompts))]
        count += len(answers)
    return count


def _prompt(number, shown):
    others = "".join(f'- "{answer}"\n' for answer in shown)
    return (
        f"Answer this trivia question.\n\nQuestion: {question(number)}\n\n"
        + (
            f"Other agents gave these answers:\n{others}\nYou may adopt one, or give your own.\n\n"
            * bool(shown)
        )
        + 'Reply with one JSON object and nothing else: {"answer": "<short>", "confidence": <0 to 1>}'
    )
