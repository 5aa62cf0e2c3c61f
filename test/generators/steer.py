"""Steers a turn with the client that openapi-python-client made, and prints what came of it."""

import importlib
import json
import pkgutil
import re
import sys

import midturn_client
from midturn_client import AuthenticatedClient, models
from midturn_client.api.sessions import create_session, list_messages
from midturn_client.api.steers import get_steer, send_steer
from midturn_client.api.turns import start_turn

for module in pkgutil.walk_packages(midturn_client.__path__, "midturn_client."):
    importlib.import_module(module.name)

url, token = sys.argv[1:]
client = AuthenticatedClient(url, token, raise_on_unexpected_status=True)


def events(session_id):
    """A generated function waits for the whole answer, so a stream is read with the client's own connection."""
    path = f"/sessions/{session_id}/events?format=ndjson"
    with client.get_httpx_client().stream("GET", path) as response:
        for line in filter(None, response.iter_lines()):
            fields = json.loads(line)
            name = re.sub(r"[._]", "", fields["type"].title()) + "Event"
            event = getattr(models, name).from_dict(fields)
            assert not event.additional_properties, f"{name} lacks {event.additional_keys}"
            yield event


session = create_session.sync(client=client, body=models.CreateSession(effort=models.Effort.LOW, title=None))
started = start_turn.sync(session.id, client=client, body=models.StartTurn(text="Count to forty."))
for event in events(session.id):
    if isinstance(event, models.TextDeltaEvent) and "two" in event.text:
        words = [models.TextBlock(type_="text", text="Name a fruit instead.")]
        body = models.SendSteer(content=words, intent=models.Intent.INSTRUCTION, expected_turn_id=started.id)
        steer = send_steer.sync(session.id, client=client, body=body)
    if isinstance(event, models.TurnEndedEvent):
        break

blocks = list_messages.sync(session.id, client=client).data[-1].content
waited = start_turn.sync(session.id, client=client, body=models.StartTurn(text="Another."), wait=True)
outcome = {
    "steer": get_steer.sync(session.id, steer.id, client=client).status,
    "outputs": [event.turn.output, waited.output],
    "stored": "".join(block.text for block in blocks if isinstance(block, models.TextBlock)),
}
print(json.dumps(outcome))
