"""The rules: a function from (state, event) to (state, updates). No I/O, clock or Redis.

Read `states.py` first, then `rules.py`.
"""
