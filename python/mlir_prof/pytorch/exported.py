"""Takes an `ExportedProgram`, which cannot be pickled, to the process that records."""

import io
from dataclasses import dataclass
from unittest import mock

import torch

from . import internals


@dataclass(frozen=True)
class SavedProgram:
    archive: bytes

    @staticmethod
    def make(program: torch.export.ExportedProgram) -> "SavedProgram":
        """Its weights stay behind."""
        file, weights = io.BytesIO(), program.state_dict
        blanks = {name: each.detach().to("meta") for name, each in weights.items()}
        for name, each in weights.items():
            if isinstance(each, torch.nn.Parameter):
                blanks[name] = torch.nn.Parameter(blanks[name], each.requires_grad)
        with mock.patch.dict(weights, blanks):
            torch.export.save(program, file)
        return SavedProgram(file.getvalue())

    def load(self, device: torch.device) -> torch.nn.Module:
        module = internals.to_plain_module(torch.export.load(io.BytesIO(self.archive)))
        for inner in module.to_empty(device=device).modules():
            for name, constant in list(vars(inner).items()):
                if isinstance(constant, torch.Tensor):
                    setattr(inner, name, torch.empty_like(constant, device=device))
            # A graph names the device that it was exported on.
            if isinstance(inner, torch.fx.GraphModule):
                for node in inner.graph.nodes:
                    node.args, node.kwargs = internals.tree_map_only(
                        torch.device, lambda _: device, (node.args, node.kwargs)
                    )
                inner.recompile()
        return module
