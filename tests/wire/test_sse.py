import random

import pytest

from modelbay.wire import SseParser


def parse(*chunks):
    parser = SseParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.close()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_split_at_any_byte_gives_the_same_events(newline):
    body = "\ufeffdata: é\u2028\u2029\x85\n\n: ping\n\nretry: 500\n\n"
    body += "event: x\ndata:a\nid: 1\ndata:  b\n\n\ndata: data: [DONE]\n\n"
    body = body.replace("\n", newline).encode()
    wanted = [("", "é\u2028\u2029\x85".encode()), ("x", b"a\n b"), ("", b"data: [DONE]")]
    for cut in range(len(body) + 1):
        assert parse(body[:cut], body[cut:]) == wanted
    assert parse(*(body[i : i + 1] for i in range(len(body)))) == wanted


def test_random_events_survive_random_spelling_and_splitting():
    rng = random.Random(7)
    for _ in range(500):
        wanted, body = [], b""
        for _ in range(rng.randrange(6)):
            name = rng.choice(["", "", "delta"])
            data = ["".join(rng.choices("a:é{ \u2028\0", k=rng.randrange(5))) for _ in range(rng.randint(1, 3))]
            lines = [f"data:{' ' if line[:1] == ' ' else rng.choice(['', ' '])}{line}" for line in data]
            for other in [f"event: {name}"] * bool(name) + rng.sample([": c", "id: 3", "retry: 1", "other"], 2):
                lines.insert(rng.randint(0, len(lines)), other)
            newline = rng.choice(["\n", "\r\n", "\r"])
            body += (newline.join(lines) + newline * rng.randint(2, 4)).encode()
            wanted.append((name, "\n".join(data).encode()))
        cuts = sorted(rng.choices(range(len(body) + 1), k=rng.randrange(12)))
        assert parse(*(body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))) == wanted
