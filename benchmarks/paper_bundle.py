"""Builds the full-size paper bundle for Goodwin Islands, beside stock tl2cgen: paper_bundle.py STATIONS_FOLDER"""

import resource
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import rivals
from sklearn.ensemble import RandomForestRegressor
from timing import seconds

from reefcast.forecast.bundle import BUOY_PLATFORM, THIS_PLATFORM
from reefcast.forecast.model import Model
from reefcast_trainer.compile import forest_c, toolchain
from reefcast_trainer.compile.assemble import assemble
from reefcast_trainer.evaluate.verdict import manifest_of, validation_scores
from reefcast_trainer.fit.general import general_recipe
from reefcast_trainer.fit.training import train_site
from reefcast_trainer.models.recipe import load_recipe

SLICE = 24  # one tree of each lead


def timed(module, name, times):
    inner = getattr(module, name)

    def outer(*arguments):
        result = []
        times[name if name == "write_c" else arguments[-1]] = seconds(lambda: result.append(inner(*arguments)))
        return result[0]

    setattr(module, name, outer)


station = general_recipe().station[0]
times = {}
record = station.read(Path(sys.argv[1]), whole=True)
done = []
print(f"fitting: {seconds(lambda: done.append(train_site(record, load_recipe('paper'), station.position, 0))):.0f} s")
(training,) = done
timed(forest_c, "write_c", times)
timed(toolchain, "build_library", times)
with tempfile.TemporaryDirectory() as name:
    assemble(
        Path(name, "paper.reef"),
        manifest_of("paper", training, validation_scores("paper", training), load_recipe("paper"), 0),
        training.fitted,
        training.error_scenarios,
        training.held,
        say=print,
    )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
    print(f"bundle: {Path(name, 'paper.reef').stat().st_size / 1e6:.0f} MB; loads and passes its self-test in", end=" ")
    print(f"{seconds(lambda: Model(Path(name, 'paper.reef')).self_test()):.1f} s")

    trees = training.fitted.forest.trees_
    sliced = trees[:: len(trees) // SLICE]
    stock = RandomForestRegressor(SLICE)
    stock.estimators_ = [SimpleNamespace(tree_=tree.nodes) for tree in sliced]
    stock.n_features_in_ = len(trees[0].columns)
    stock.n_outputs_ = trees[0].leaves.shape[1]
    share = sum(len(tree.leaves) for tree in sliced) / sum(len(tree.leaves) for tree in trees)
    stock_s = rivals.stock_tl2cgen(stock, Path(name, "stock.so"))[1]
print(f"stock tl2cgen: {stock_s:.1f} s for {SLICE} of {len(trees)} trees, so {stock_s / share:.0f} s for all")
for platform_name in (THIS_PLATFORM, BUOY_PLATFORM):
    ours = times["write_c"] + times[platform_name]
    print(f"reefcast, {platform_name}: {ours:.0f} s with code generation, {stock_s / share / ours:.0f} times faster")
print(training.manifest.verdict, {name: v.weights for name, v in training.manifest.variables.items()})
