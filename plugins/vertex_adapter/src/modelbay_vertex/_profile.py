"""The facts that differ between Google's models. Their values are in `profiles.toml`."""

from pathlib import Path
from typing import Literal

from modelbay import CallError, FinishReason, QuotaError, ServerError
from modelbay.wire import Profile, ProfileTable

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class GeminiProfile(Profile, frozen=True, kw_only=True):
    """Adds to the fields that every provider has.

    Attributes:
        thinking: For each `reasoning_effort`, a level (text), a budget (a number), or false if the model has none.
        default_reasoning_effort: For a model that refuses a request without one.
        takes_system: Whether it has a field for system text.
        takes_tool_invocations_flag: Whether Google's tools beside functions need `includeServerSideToolInvocations`.
        signs_calls: Whether it demands a signature on each step's first call.
        tool_result_media: The MIME types that it reads inside a tool's result.
        failed_endings: The finish words that are errors, and what each means. `errors` gives them their class.
        block_reasons: The meaning of a blocked prompt's word, where `finish_reasons` lacks it or differs.
        live_calls: `blocking` waits for a tool's result. `blocking_on_request` does if the declaration says so.
            `closed_separately` ends the turn of the call, and then that of the answer.
        embedding_method: Vertex AI's method for this model.
        embedding_input_tokens: The longest text, beyond which the Gemini API would silently cut it.
    """

    thinking: dict[Effort, str | int | bool] = {}
    default_reasoning_effort: Effort | None = None
    takes_thinking_budget: bool = True
    takes_system: bool = True
    takes_penalties: bool = True
    takes_blocked_domains: bool = False
    takes_tool_invocations_flag: bool = False
    signs_calls: bool = True
    tool_result_media: tuple[str, ...] = ()
    failed_endings: dict[str, str] = {}
    block_reasons: dict[str, FinishReason] = {}
    live_calls: Literal["blocking", "blocking_on_request", "closed_separately"] = "blocking"
    embedding_method: Literal["predict", "embedContent", "batchEmbedContents"] = "predict"
    embedding_input_tokens: int = 2048
    takes_task_type: bool = True

    def classify(self, error: CallError) -> CallError:
        classified = super().classify(error)
        if isinstance(classified, QuotaError):
            # A spent daily quota comes with a delay of seconds too, after which it is still spent.
            classified.retry_after = None
        return classified

    def check_ending(self, reason: str, message: object = None) -> None:
        """Raise the error that a finish word stands for, unless `finish_reasons` accepts the word."""
        if reason in self.failed_endings and reason not in self.finish_reasons:
            detail = f": {message}" if message else ""
            failure = ServerError(f"{self.failed_endings[reason]} ({reason}){detail}", status=200, code=reason)
            raise self.classify(failure)


PROFILES = ProfileTable(GeminiProfile, Path(__file__).with_name("profiles.toml"))
