"""The operation `rerank`."""

import math

from modelbay._values import DriftError, Ranking, RerankRequest, Usage

from ._adapter import Adapter
from ._call import Call
from ._member import Member
from ._operation import Operation


class Reranking(Operation[RerankRequest, Ranking]):
    async def run(self, member: Member, request: RerankRequest, call: Call) -> Ranking:
        return await super().run(member, request, call) if request.documents else Ranking((), Usage(0, 0))

    async def attempt(self, adapter: Adapter, request: RerankRequest, call: Call) -> Ranking:
        ranking = await adapter.rank_documents(request, call)
        call.usage = ranking.usage
        count = len(request.documents)
        wanted = min(request.top_n or count, count)
        indices = {ranked.index for ranked in ranking.results}
        if len(indices) < len(ranking.results) or not indices.issubset(range(count)):
            raise DriftError("the reply ranks a document twice, or one that was not sent")
        if len(indices) < wanted:
            raise DriftError(f"the reply ranks {len(indices)} documents, not {wanted}")
        if not all(math.isfinite(ranked.score) for ranked in ranking.results):
            raise DriftError("a score of the reply is NaN or infinity")
        best = sorted(ranking.results, key=lambda ranked: (-ranked.score, ranked.index))[:wanted]
        return ranking.replace(results=tuple(best), model=ranking.model or adapter.model)
