"""The import contract that keeps a folder's underscore modules to itself. `make lint` runs it."""

from importlinter import Contract, ContractCheck, output


class Doors(Contract):
    def check(self, graph, verbose):
        entered = [
            f"{importer} -> {module}"
            for module in graph.modules
            if module.rpartition(".")[2].startswith("_")
            for importer in graph.find_modules_that_directly_import(module)
            if importer not in (folder := module.rpartition(".")[0], *graph.find_children(folder))
            or (importer != folder and graph.find_children(importer))
        ]
        return ContractCheck(kept=not entered, metadata={"entered": sorted(entered)})

    def render_broken_contract(self, check):
        for line in check.metadata["entered"]:
            output.print_error(f"{line} bypasses the folder's __init__.")
