"""A support service: streamed answers, tools, saved conversations, and a bill and a budget for each customer."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Request
from fastapi import Path as InPath
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

import modelbay
from modelbay import CallError, Message, QuotaError, TextDelta

HERE = Path(__file__).parent
DATA = HERE / os.environ.get("SERVICE_DATA", "data")
SYSTEM = Message.system("You are the support desk of a bicycle shop. Be brief.")
ORDERS = {"c-17": {"A100": "shipped", "A101": "being packed"}}

# Both become parts of a file's name. A real service takes the customer from its sign-in, and not from a header.
Customer = Annotated[str, Header(alias="X-Customer", pattern=r"^[a-z0-9-]{1,64}$")]
Conversation = Annotated[str, InPath(pattern=r"^[a-z0-9-]{1,64}$")]


class Question(BaseModel):
    """`order` is the one that it is about, if the customer has chosen one."""

    text: str = Field(min_length=1, max_length=4000)
    order: str | None = Field(default=None, max_length=20)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    """Each worker boots its own registry. They share the usage log and the budget's file."""
    DATA.mkdir(parents=True, exist_ok=True)
    async with modelbay.load(HERE / "catalog.yaml", observers=[modelbay.Meter(DATA / "usage.jsonl")]) as registry:
        yield {"registry": registry}


app = FastAPI(lifespan=lifespan)


def toolbox_for(customer: str) -> modelbay.Toolbox:
    """The customer is no argument of a tool, so the model cannot be talked into looking up another's orders."""

    def order_status(order: Annotated[str, Field(max_length=20)]) -> str:
        """Where one of the customer's orders is."""
        return f"Order {order} is {ORDERS.get(customer, {}).get(order, 'unknown')}."

    return modelbay.Toolbox([order_status])


async def answer(llm: modelbay.BaseLlm, customer: str, path: Path, question: Question) -> AsyncGenerator[Any, None]:
    """The events of one turn. The conversation is saved only once the turn is whole."""
    history = modelbay.load_messages(path.read_bytes()) if path.exists() else []
    history.append(Message.user(f"About order {question.order}: {question.text}" if question.order else question.text))
    toolbox, cost = toolbox_for(customer), 0.0
    # One round of tools, then the answer. A model this small must be told to look up the order.
    for choice in ("order_status" if question.order else "auto", "none"):
        events = llm.astream([SYSTEM, *history], tools=toolbox, tool_choice=choice, tags={"customer": customer})
        async with aclosing(events):
            async for event in events:
                if isinstance(event, TextDelta):
                    yield {"text": event.text}
                elif isinstance(event, modelbay.LlmResponse):
                    response = event
        history.append(response.message)
        cost += response.cost or 0.0
        if not response.tool_calls:
            break
        yield {"tools": [call.name for call in response.tool_calls]}
        history.append(await toolbox.arun(response.tool_calls))
    draft = path.with_suffix(f".{uuid.uuid4()}")
    draft.write_text(modelbay.dump_messages(history), encoding="utf-8")
    draft.replace(path)
    # An answer that was cut off or filtered is no error, and must not pass for a whole one.
    yield {"finish_reason": response.finish_reason, "cost": cost}


@app.post("/conversations/{conversation}")
async def ask(request: Request, customer: Customer, conversation: Conversation, question: Question) -> Any:
    """Streams the answer as lines of JSON."""
    events = answer(request.state.registry.get("support"), customer, DATA / f"{customer}.{conversation}.json", question)
    first = await anext(events)  # until then, a failure can still be an HTTP status

    async def lines() -> AsyncIterator[str]:
        async with aclosing(events):
            yield json.dumps(first) + "\n"
            try:
                async for event in events:
                    yield json.dumps(event) + "\n"
            except CallError as error:
                yield json.dumps(public_form(error)) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@app.get("/conversations/{conversation}")
def read(customer: Customer, conversation: Conversation) -> list[dict[str, str]]:
    path = DATA / f"{customer}.{conversation}.json"
    if not path.exists():
        raise HTTPException(404)
    return [{"role": message.role, "text": message.text} for message in modelbay.load_messages(path.read_bytes())]


@app.get("/cost")
async def cost(customer: Customer) -> dict[str, float]:
    """From the usage log, since a meter's own totals are those of one worker."""
    command = ["-m", "modelbay", "usage", str(DATA / "usage.jsonl"), "--by", "tag:customer", "--json"]
    usage = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    groups = json.loads((await usage.communicate())[0])["groups"]
    own: dict[str, Any] = next((group for group in groups if group["tag:customer"] == customer), {})
    return {"calls": own.get("calls", 0), "usd": own.get("cost") or 0.0}


@app.get("/health")
async def health(request: Request) -> JSONResponse:
    """503 while a model is known not to be ready."""
    registry: modelbay.LlmRegistry = request.state.registry
    ready = {result.name: result.ready for result in await registry.aprobe()}
    circuits = {endpoint.name: endpoint.circuit for endpoint in registry.health()}
    page = {"worker": os.getpid(), "ready": ready, "circuits": circuits}
    return JSONResponse(page, 503 if False in ready.values() else 200)


@app.exception_handler(CallError)
async def refuse(request: Request, error: CallError) -> JSONResponse:
    body = public_form(error)
    return JSONResponse(body, 402 if body["error"] == "budget" else 503)


def public_form(error: CallError) -> dict[str, str]:
    """The error's own text names models and amounts, which are not the customer's business."""
    return {"error": "budget" if isinstance(error, QuotaError) and error.code == "budget" else "unavailable"}
