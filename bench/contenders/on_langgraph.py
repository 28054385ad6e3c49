"""LangGraph with `durability="sync"`: its graph API, its functional API, and an agent."""

import asyncio
import queue
import sqlite3
import time
from typing import Annotated, TypedDict

import aiosqlite
import drills
import psycopg
from drills import outside, script
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from protocol import serve
from psycopg.rows import dict_row

NO_LIMIT = 1_000_000
CONNECTION = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}


class Progress(TypedDict):
    at: tuple[int, int, int]
    """The count, the next number and the sum. One channel is the least that a checkpoint can hold."""


def advance(state: Progress) -> Command:
    count, number, total = state["at"]
    return Command(
        update={"at": (count, number + 1, total + outside.act(number))}, goto=["step"] * (number + 1 < count)
    )


async def advance_async(state: Progress) -> Command:
    return advance(state)


@task
def act(number: int) -> int:
    return outside.act(number)


@task
async def act_async(number: int) -> int:
    return outside.act(number)


def steps(state: dict) -> dict:
    return {"at": [sum(act(number).result() for number in range(state["at"][0]))]}


async def steps_async(state: dict) -> dict:
    return {"at": [sum([await act_async(number) for number in range(state["at"][0])])]}


def _saver(db: str, flush: bool):
    if drills.is_postgres(db):
        options = f"-c synchronous_commit={'on' if flush else 'off'}"
        saver = PostgresSaver(psycopg.connect(db, options=options, **CONNECTION))
    else:
        saver = SqliteSaver(sqlite3.connect(db, check_same_thread=False))  # It turns WAL on itself.
        saver.conn.execute(f"pragma synchronous = {'full' if flush else 'normal'}")
    saver.setup()
    return saver


async def _async_saver(db: str):
    if drills.is_postgres(db):
        saver = AsyncPostgresSaver(await psycopg.AsyncConnection.connect(db, **CONNECTION))
    else:
        saver = AsyncSqliteSaver(await aiosqlite.connect(db))
        await saver.conn.execute("pragma synchronous = full")
    await saver.setup()
    return saver


def _call(key: str) -> dict:
    return {"config": {"configurable": {"thread_id": key}, "recursion_limit": NO_LIMIT}, "durability": "sync"}


class LangGraph(drills.Driver):
    def __init__(self, db: str, functional: bool, flush: bool = True, threads: int = 1, use_async: bool = False):
        self.db, self.functional, self.threads = db, functional, threads
        self.loop = asyncio.Runner() if use_async else None
        # A saver serves one caller at a time. PostgreSQL takes several at once, so there each has its own.
        savers = [
            self.loop.run(_async_saver(db)) if self.loop else _saver(db, flush)
            for _ in range(threads if drills.is_postgres(db) else 1)
        ]
        self.programs = [self._compile(savers[number % len(savers)]) for number in range(threads)]
        self.free = queue.SimpleQueue()
        for program in self.programs:
            self.free.put(program)

    def _compile(self, saver):
        if self.functional:
            return entrypoint(checkpointer=saver)(steps_async if self.loop else steps)
        graph = StateGraph(Progress).add_node("step", advance_async if self.loop else advance)
        return graph.add_edge(START, "step").compile(checkpointer=saver)

    def run(self, count: int, key: str) -> int:
        program = self.free.get()
        state = program.invoke({"at": (count, 0, 0)}, **_call(key))
        self.free.put(program)
        return state["at"][-1]

    def run_many(self, workflows: int, count: int) -> list[int]:
        async def one(program) -> int:
            return (await program.ainvoke({"at": (count, 0, 0)}, **_call(drills.new_key())))["at"][-1]

        async def together() -> list[int]:
            return await asyncio.gather(*(one(self.programs[number % self.threads]) for number in range(workflows)))

        return self.loop.run(together()) if self.loop else super().run_many(workflows, count)

    def resume(self, count: int, key: str) -> int:
        program = self.programs[0]
        return program.invoke(None, **_call(key))["at"][-1]

    def settle(self, count: int) -> None:
        """The functional API saves the results of tasks in the background."""
        saver = self.programs[0].checkpointer
        while self.functional and len(saver.get_tuple(_call("interrupted")["config"]).pending_writes) < count:
            time.sleep(0.1)


class DeltaState(TypedDict):
    # It never takes a snapshot, which gives it the smallest store and the fastest turns.
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=NO_LIMIT)]


def look(number: int) -> int:
    """Look something up."""
    return outside.act(number)


def _model(state) -> dict:
    text, number = script.reply(len(state["messages"]))
    calls = [] if number is None else [{"name": "look", "args": {"number": number}, "id": f"call-{number}"}]
    return {"messages": [AIMessage(text, tool_calls=calls, id=drills.new_key())]}


def agent(db: str, size: int, delta: bool, flush: bool = True) -> dict:
    graph = StateGraph(DeltaState if delta else MessagesState)
    graph.add_node("model", _model).add_node("tools", ToolNode([look]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    program = graph.compile(checkpointer=_saver(db, flush))

    def run() -> str:
        return program.invoke({"messages": [HumanMessage("Go.")]}, **_call(drills.new_key()))["messages"][-1].content

    return drills.agent(run, db, size)


if __name__ == "__main__":
    serve(agent=agent, **drills.of(LangGraph))
