"""The operation `count_tokens`."""

from modelbay._values import CountRequest, DriftError, TokenCount, Usage

from ._adapter import Adapter
from ._call import Call
from ._operation import Operation


class TokenCounting(Operation[CountRequest, TokenCount]):
    def prepare(self, adapter: Adapter, request: CountRequest) -> CountRequest:
        defaults = adapter.policy.settings
        return request if defaults is None else CountRequest(request.request.with_defaults(defaults))

    async def attempt(self, adapter: Adapter, request: CountRequest, call: Call) -> TokenCount:
        tokens = await adapter.count_input_tokens(adapter.with_fitted_tools(request.request), call)
        # A server that does not understand the request may count nothing, with a 200.
        if type(tokens) is not int or tokens < 1:
            raise DriftError("the server counted no tokens")
        return TokenCount(tokens, Usage(0, 0), adapter.model)
