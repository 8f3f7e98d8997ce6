"""Read a value from a model's reply, without guessing. Every function here is pure.

Protocols call these functions, and an audit calls them again. So what a released function returns for a
given reply must never change: a new rule needs a new name, and a new version of each protocol that uses it.

Patterns are bounded or possessive, so that the time is linear in the reply's length.
"""
