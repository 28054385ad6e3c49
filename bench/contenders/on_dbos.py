"""DBOS on SQLite. It has one kind of step, so its queries and mutations differ only in the store's settings."""

from dbos import DBOS
from protocol import serve, steps_per_second
from sqlalchemy import Engine, event


@DBOS.step()
def echo(number: int) -> int:
    return number


@DBOS.workflow()
def sequence(count: int) -> int:
    return sum(echo(number) for number in range(count))


def _in_sequence(size: int, pragmas: dict[str, str]) -> dict:
    @event.listens_for(Engine, "connect")
    def configure(connection, _):
        for name, value in {"fullfsync": "on", **pragmas}.items():  # macOS does not really flush without it.
            connection.execute(f"pragma {name} = {value}")

    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
    DBOS.launch()
    try:
        return steps_per_second(sequence, size)
    finally:
        DBOS.destroy()


def queries(size: int, **pragmas: str) -> dict:
    return _in_sequence(size, pragmas)


def mutations(size: int, **pragmas: str) -> dict:
    return _in_sequence(size, pragmas)


if __name__ == "__main__":
    serve(queries, mutations)
