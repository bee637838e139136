"""An empty FastAPI endpoint that takes the same body as /v1/rank: the floor for any server built this way."""

import socket

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Rank(BaseModel):
    user: str
    items: list[str]


@app.post("/v1/rank")
async def rank(body: Rank) -> dict:
    return {}


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
