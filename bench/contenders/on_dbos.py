"""DBOS. Workflows are called directly, its fastest way: no queue, no handle and no polling."""

import asyncio

import drills
import sqlalchemy.dialects.postgresql.psycopg
import sqlalchemy.dialects.sqlite
from dbos import DBOS, SetWorkflowID, _dbos
from dbos._error import DBOSException
from drills import outside
from protocol import serve

POLL_SECONDS = 0.01


@DBOS.step()
def act(number: int) -> int:
    return outside.act(number)


@DBOS.step()
async def act_async(number: int) -> int:
    return outside.act(number)


@DBOS.workflow()
def steps(count: int) -> int:
    return sum(act(number) for number in range(count))


@DBOS.workflow(max_recovery_attempts=0)
def steps_once(count: int) -> int:
    return sum(act(number) for number in range(count))


@DBOS.workflow()
async def steps_async(count: int) -> int:
    return sum([await act_async(number) for number in range(count)])


def launch(db: str, wal: bool = True, flush: bool = True, connections: int = 20, recovering: bool = False) -> None:
    config = {"name": "bench", "log_level": "CRITICAL", "application_version": "1", "sys_db_pool_size": connections}
    config["db_engine_kwargs"] = {"pool_pre_ping": False}  # By default it pings before each transaction.
    if drills.is_postgres(db):
        config["system_database_url"] = db
        settings = [f"set synchronous_commit = {'on' if flush else 'off'}", "commit"]
    else:
        config["system_database_url"] = f"sqlite:///{db}"
        settings = ["pragma journal_mode = wal"] * wal + [f"pragma synchronous = {'full' if flush else 'normal'}"]

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
    def configure(connection, _) -> None:
        for setting in settings:
            connection.execute(setting)

    DBOS(config=config)
    if recovering:  # Recovery goes through an internal queue, whose interval of a second has no public setting.
        _dbos._get_or_create_dbos_registry().get_internal_queue()._polling_interval_sec = POLL_SECONDS
    DBOS.launch()


class Dbos(drills.Driver):
    def __init__(self, db: str, threads: int = 8, use_async: bool = False, reruns: bool = True, **settings) -> None:
        self.threads, self.workflow = threads, steps if reruns else steps_once
        self.loop = asyncio.Runner() if use_async else None
        launch(db, **settings)

    def run(self, count: int, key: str) -> int:
        with SetWorkflowID(key):
            return self.workflow(count)

    def run_many(self, workflows: int, count: int) -> list[int]:
        async def together() -> list[int]:
            return await asyncio.gather(*(steps_async(count) for _ in range(workflows)))

        return self.loop.run(together()) if self.loop else super().run_many(workflows, count)

    def resume(self, count: int, key: str) -> int | str:
        handle = DBOS.retrieve_workflow(key)
        try:
            return handle.get_result(polling_interval_sec=0.1)  # The clock stops in the step, before this returns.
        except DBOSException:
            return handle.get_status().status


if __name__ == "__main__":
    serve(**drills.of(Dbos))
