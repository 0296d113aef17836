"""Lists the networks, with their parameters and the FLOPs of one view's forward pass."""

import argparse
import json
from collections.abc import Sequence

from pigjax.errors import require


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("pigjax models", description=__doc__)
    parser.add_argument("--classes", type=int, default=5, metavar="N", help="(default: 5)")
    parser.add_argument("--mini", action="store_true", help="list the cut-down copies instead")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each")
    options = parser.parse_args(arguments)
    require(2 <= options.classes <= 10**6, "--classes", options.classes, "from 2 to 1000000")

    from pigjax.models.catalogue import VIEWS  # JAX is slow to import.
    from pigjax.models.minis import SUFFIX
    from pigjax.models.network import Network, view_channels

    if not options.json:
        print(f"{'model.name':18}{'Parameters':>12}{'GFLOP':>9}  View")
    for name, (frames, side) in VIEWS.items():
        if name.endswith(SUFFIX) != options.mini:
            continue
        network = Network([name], options.classes, *view_channels(name))
        view = f"{frames}x{side}x{side}"
        parameters, gflops = network.parameters, network.flops(frames, side, side) / 1e9
        line = {"name": name, "parameters": parameters, "gflops": gflops, "view": view}
        row = f"{name:18}{parameters:12,}{gflops:9.1f}  {view}"
        print(json.dumps(line) if options.json else row, flush=True)
    return 0
