"""The process group: states each c10d call to the simulator, as the profile's backend would."""

# The base class also has a shorthand for most methods, which `GroupBase` takes care of.
# mypy: disable-error-code="override"

import reprlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from rankcheck import _core
from rankcheck.torch import backends, c10d_internals, location
from rankcheck.torch.backends import Takes, acts_as, buffers
from rankcheck.torch.rank import Transfer, Work, cannot_run, current_rank
from rankcheck.torch.tensors import dense, to_core, wire_format
from rankcheck.torch.writers import Writers

Tensors = Sequence[torch.Tensor]


def _root(options: Any) -> int:
    return 0 if options is None else int(options.rootRank)


def _is_even(tensors: Tensors) -> bool:
    return len({tensor.numel() for tensor in tensors}) <= 1


class SimulatedGroup(c10d_internals.GroupBase):
    def __init__(self, name: str, ranks: list[int], index: int, store: dist.Store) -> None:
        super().__init__(store, index, len(ranks))
        rank = current_rank()
        self._key = (name, tuple(ranks))
        self._group = _core.Group(ranks, rank.rendezvous.tag(self._key))
        self._owner = rank.identity
        self._absent: set[int] = set()
        if dist.is_initialized():  # Else this is the default group, which no rank can mistake.
            self._absent = rank.rendezvous.absent.setdefault(self._key, set(ranks))
            self._absent.discard(rank.index)
        self._writers = Writers()
        self._index = index
        self._size = len(ranks)
        self._coalesced: list[Work] | None = None

    def __repr__(self) -> str:
        return f"SimulatedGroup(ranks={list(self._key[1])}, rank={self._index})"

    def _simulation(self) -> _core.Simulation:
        rank = current_rank()
        if rank.identity != self._owner:
            raise cannot_run(
                f"rank {rank.index} uses a process group of another rank or run. Ranks share the "
                "modules that were imported before the run, so keep groups and meshes out of their "
                "globals and caches, or import those modules inside the function"
            )
        if rank.hard_exit:
            raise rank.hard_exit
        return rank.run.simulation

    def _wait_to_start(self, inputs: Tensors) -> None:
        """Waits for all members to have the group, and for its earlier calls that fill `inputs`."""
        if self._absent:
            what = (
                f"all of ranks {reprlib.repr(list(self._key[1]))} to make this group (every rank "
                "must call new_group for every group, in one order)"
            )
            current_rank().wait_for(lambda: not self._absent, "new_group", what)
        for writer in self._writers.of(inputs):
            # NCCL runs the calls of a group in order. Gloo runs several at once.
            if not acts_as("gloo"):
                writer.wait()

    def _post(
        self,
        collective: str,
        like: torch.Tensor,
        inputs: Tensors,
        outputs: Tensors,
        **settings: Any,
    ) -> Transfer:
        """Sends `inputs` back to back and expects what fills `outputs`, in the dtype of `like`."""
        for tensor in (*inputs, *outputs):
            if tensor.dtype != like.dtype:
                raise TypeError(f"{collective}: its tensors mix {like.dtype} and {tensor.dtype}")
        simulation = self._simulation()
        inputs, outputs = list(map(dense, inputs)), list(map(dense, outputs))
        self._wait_to_start(inputs)
        parts = [to_core(tensor) for tensor in inputs or [dense(like).new_empty(0)]]
        request = simulation.post(
            self._group,
            self._index,
            location.of_stack(),
            collective,
            parts[0] if len(parts) == 1 else _core.concatenate(parts),
            sum(wire_format(tensor)[1] for tensor in outputs),
            **settings,
        )
        return Transfer(request, outputs, inputs)

    def _reduce(
        self, collective: str, inputs: Tensors, outputs: Tensors, options: Any, root: int = 0
    ) -> Transfer:
        reduction = backends.reduction(collective, options, inputs[0])
        return self._post(collective, inputs[0], inputs, outputs, root=root, **reduction)

    def _work(self, options: Any, *transfers: Transfer, result: Tensors | None = None) -> Work:
        outputs = [tensor for transfer in transfers for tensor in transfer.outputs]
        result = outputs if result is None else result
        inputs = [tensor for transfer in transfers for tensor in transfer.inputs]
        if not getattr(options, "asyncOp", True):
            # Only a call in flight can write to the input of one that blocks.
            return self._start(transfers, result, inputs if self._writers.of(inputs) else ())
        work = self._start(transfers, result, inputs)
        self._writers.add(work, outputs)
        return work

    def _start(self, transfers: Sequence[Transfer], result: Tensors, inputs: Tensors = ()) -> Work:
        work = Work(current_rank(), list(transfers), result, inputs)
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _one_each(self, collective: str, tensors: Tensors) -> Tensors:
        if len(tensors) != self._size:
            raise ValueError(
                f"{collective}: needs a list of {self._size} tensors, one for each rank, "
                f"not of {len(tensors)}"
            )
        return tensors

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._reduce_each(tensors, opts, Takes.CHANNELS)

    def _reduce_each(self, tensors: Tensors, opts: Any, nccl: Takes) -> Work:
        used = buffers("all_reduce", tensors, nccl, Takes.GAPLESS)
        transfers = (self._reduce("all_reduce", [t], [t], opts) for t in used)
        return self._work(opts, *transfers, result=tensors)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        if acts_as("gloo"):
            return self._work(opts, self._reduce("all_reduce", tensors, tensors, opts))
        return self._reduce_each(tensors, opts, Takes.GAPLESS)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        root = _root(opts)
        used = buffers("reduce", tensors, Takes.CHANNELS, Takes.GAPLESS)
        outputs = used if root == self._index else []
        return self._work(opts, self._reduce("reduce", used, outputs, opts, root), result=tensors)

    def _broadcast(self, sent: torch.Tensor, output: torch.Tensor, root: int) -> Transfer:
        inputs = [sent] if root == self._index else []
        return self._post("broadcast", sent, inputs, [output], root=root)

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        used = buffers("broadcast", tensors, Takes.CHANNELS, Takes.GAPLESS)
        return self._work(opts, *(self._broadcast(t, t, _root(opts)) for t in used), result=tensors)

    def _all_gather(self, outputs: Tensors, sent: torch.Tensor) -> list[Transfer]:
        backends.require_alike_on_gloo("all_gather", [sent, *self._one_each("all_gather", outputs)])
        if _is_even(outputs):
            return [self._post("all_gather", sent, [sent], outputs)]
        return [self._broadcast(sent, output, root) for root, output in enumerate(outputs)]

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        backends.require_strides("all_gather", inputs[0], Takes.CHANNELS)
        return self._work(opts, *self._all_gather(outputs[0], inputs[0]))

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs = zip(zip(*outputs, strict=True), inputs, strict=True)
        return self._work(
            opts, *(transfer for pair in pairs for transfer in self._all_gather(*pair))
        )

    def all_gather_single(self, output: torch.Tensor, sent: torch.Tensor, opts: Any = None) -> Work:
        backends.require_rows_on_gloo("all_gather", output, sent, self._size)
        filled, sent = buffers("all_gather", [output, sent], Takes.CHANNELS)
        return self._work(opts, self._post("all_gather", sent, [sent], [filled]), result=[output])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs = list(zip(outputs, inputs, strict=True))
        for output, sent in pairs:
            backends.require_rows_on_gloo("all_gather", output, sent, self._size)
        return self._work(
            opts, *(self._post("all_gather", sent, [sent], [out]) for out, sent in pairs)
        )

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        chunks = self._one_each("reduce_scatter", inputs[0])
        backends.require_strides("reduce_scatter", outputs[0], Takes.CHANNELS)
        backends.require_alike_on_gloo("reduce_scatter", [*outputs, chunks[self._index]])
        if _is_even(chunks) and not acts_as("gloo"):
            return self._work(opts, self._reduce("reduce_scatter", chunks, outputs, opts))
        transfers = []
        for root, chunk in enumerate(chunks):
            mine = outputs if root == self._index else []
            if acts_as("gloo"):
                kept = mine or [torch.empty_like(chunk)]
                transfers.append(self._reduce("all_reduce", [chunk], kept, opts))
            else:
                transfers.append(self._reduce("reduce", [chunk], mine, opts, root))
        return self._work(opts, *transfers, result=outputs)

    def reduce_scatter_single(
        self, output: torch.Tensor, sent: torch.Tensor, opts: Any = None
    ) -> Work:
        return self.reduce_scatter_single_coalesced([output], [sent], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        pairs = list(zip(outputs, inputs, strict=True))
        for output, sent in pairs:
            backends.require_rows_on_gloo("reduce_scatter", sent, output, self._size)
        return self._work(
            opts, *(self._reduce("reduce_scatter", [i], [out], opts) for out, i in pairs)
        )

    def _even_parts(self, collective: str, lists: Sequence[Tensors], root: int) -> Tensors:
        if root != self._index:
            return []
        if not _is_even(self._one_each(collective, lists[0])):
            sizes = [tensor.numel() for tensor in lists[0]]
            raise ValueError(f"{collective}: needs tensors of one size, not of sizes {sizes}")
        return lists[0]

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        parts = self._even_parts("gather", outputs, _root(opts))
        backends.require_alike_on_gloo("gather", [*inputs, *parts])
        return self._work(opts, self._post("gather", inputs[0], inputs, parts, root=_root(opts)))

    def gather_single(self, output: torch.Tensor, sent: torch.Tensor, opts: Any = None) -> Work:
        outputs = [output] if _root(opts) == self._index else []
        return self._work(opts, self._post("gather", sent, [sent], outputs, root=_root(opts)))

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        parts = self._even_parts("scatter", inputs, _root(opts))
        backends.require_alike_on_gloo("scatter", [*outputs, *parts])
        return self._work(opts, self._post("scatter", outputs[0], parts, outputs, root=_root(opts)))

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        sent, expected = (
            [wire_format(tensor)[1] for tensor in self._one_each("all_to_all", tensors)]
            for tensors in (inputs, outputs)
        )
        backends.require_alike_on_gloo("all_to_all", [*inputs, *outputs])
        splits = {"send_splits": sent, "receive_splits": expected}
        return self._work(opts, self._post("all_to_all", inputs[0], inputs, outputs, **splits))

    def _element_splits(self, tensor: torch.Tensor, rows: Sequence[int] | None) -> list[int]:
        length = len(tensor)
        if not rows and length % self._size != 0:
            raise ValueError(f"all_to_all: {length} rows do not divide among {self._size} ranks")
        if rows and sum(rows) != length:
            raise ValueError(f"all_to_all: splits {list(rows)} do not add up to {length} rows")
        width = wire_format(tensor)[1] // max(length, 1)
        return [count * width for count in rows or ()]

    def all_to_all_single(
        self,
        output: torch.Tensor,
        sent: torch.Tensor,
        output_rows: Sequence[int] | None,
        sent_rows: Sequence[int] | None,
        opts: Any = None,
    ) -> Work:
        splits = {
            "send_splits": self._element_splits(sent, sent_rows),
            "receive_splits": self._element_splits(output, output_rows),
        }
        inputs = buffers("all_to_all", [sent], Takes.GAPLESS, Takes.CHANNELS)
        outputs = buffers("all_to_all", [output], Takes.GAPLESS, Takes.GAPLESS)
        transfer = self._post("all_to_all", sent, inputs, outputs, **splits)
        return self._work(opts, transfer, result=[output])

    def barrier(self, opts: Any = None) -> Work:
        return self._work(opts, self._post("barrier", torch.empty(0, device="cpu"), [], []))

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait()

    def _channel(self, tag: int) -> _core.Group:
        """Gloo matches messages by their tag. NCCL ignores it."""
        if tag == 0 or not acts_as("gloo"):
            return self._group
        if tag < 0:
            raise backends.RejectedByGloo(
                f"send_receive: Gloo takes no negative tag, such as {tag}"
            )
        return _core.Group(self._key[1], current_rank().rendezvous.tag((self._key, tag)))

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        sent = dense(buffers("send", tensors, Takes.GAPLESS, Takes.CONTIGUOUS)[0])
        request = self._simulation().send(
            self._channel(tag), self._index, location.of_stack(), peer, to_core(sent)
        )
        return self._start([Transfer(request)], tensors, [sent])

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Work:
        output = dense(buffers("recv", tensors, Takes.GAPLESS, Takes.CONTIGUOUS)[0])
        request = self._simulation().receive(
            self._channel(tag), self._index, location.of_stack(), peer, *wire_format(output)
        )
        return self._start([Transfer(request, [output])], tensors)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        raise backends.only_gloo_has("recv", "receiving from any rank", "; name the sender")

    def start_coalescing(self, device: object) -> None:
        self._coalesced = []

    def end_coalescing(self, device: object) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return Work.joining(current_rank(), works)
