from torch import Tensor

from hotrow import Ticket
from hotrow.torch._module import SingleTableModule
from hotrow.torch._operator import COPY, Lookup
from hotrow.torch._ticket import ModuleTicket


class CachedEmbedding(SingleTableModule):
    """`nn.Embedding` for inference. As there, `padding_idx` looks up whatever its row holds."""

    def forward(self, input: Tensor) -> Tensor:
        return self._look_up(self._lookup_for(input))

    def start(self, input: Tensor) -> Ticket[Tensor]:
        """Begins to fetch the rows that `forward` will miss. The ticket's `wait` is that call."""
        return ModuleTicket(self, self._lookup_for(input))

    def _lookup_for(self, input: Tensor) -> Lookup:
        mode = COPY if self.dtype == self._stored_dtype else "concatenate"
        return input, mode, None, None, (), (*input.shape, self.embedding_dim)
