"""They judge by the world's log, by what people sent and were told, and by the raw tables.

None of them calls the engine's rules.
"""
