"""Handles one support ticket. The code and the agents are the same in every environment; only the catalog differs."""

import argparse
import logging
import sys
from pathlib import Path

import modelbay

HERE = Path(__file__).parent


def text_of(response: modelbay.LlmResponse) -> str:
    """A token limit or a safety stop is no error, and must not pass for a whole answer."""
    # Control characters from a model could drive the terminal.
    text = "".join(character for character in response.text if character.isprintable() or character == "\n")
    if response.finish_reason is modelbay.FinishReason.STOP:
        return text
    return f"{text} [unfinished: {response.finish_reason}]"


def handle(ticket: str, agents: modelbay.AgentTree) -> None:
    choice = agents["router"].generate(ticket).text
    # Anything but a clear "only note it" gets the more careful treatment.
    if choice.strip(" .\n").lower() != "summariser":
        print("Answer:", text_of(agents["resolver"].generate(ticket)))
    print("Summary:", text_of(agents["summariser"].generate(ticket)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ticket")
    parser.add_argument("--env", choices=["dev", "staging", "prod"], default="dev")
    parser.add_argument("--usage-log", metavar="FILE")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("modelbay").setLevel(logging.INFO)

    meter = modelbay.Meter(arguments.usage_log)
    with modelbay.load(HERE / f"catalog-{arguments.env}.yaml", agents=HERE / "agents", observers=[meter]) as registry:
        handle(arguments.ticket, registry.agents)
    for model, totals in meter.by("model").items():
        cost = "unknown" if totals.cost is None else f"${totals.cost:.6f}"
        print(f"{model}: attempts={totals.attempts} cost={cost}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except modelbay.ModelbayError as error:
        sys.exit(str(error))
