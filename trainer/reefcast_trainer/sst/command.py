"""`reefcast sst`: the comparison of the reef sea-surface temperature paper, on the user's table."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import treelite
from sklearn.inspection import permutation_importance

from reefcast.core.arrays import Array
from reefcast.durable import replacing
from reefcast.errors import UserError
from reefcast.outlets.files import FLAT, check_table, format_of
from reefcast_trainer.commands.console import talking
from reefcast_trainer.metrics import kl_divergence, mae, rmse, rmspe
from reefcast_trainer.page import Page, report_folder, write_csv
from reefcast_trainer.progress import track
from reefcast_trainer.sst import figures, models
from reefcast_trainer.sst.baselines import baselines
from reefcast_trainer.sst.grid import TIME, column_named, neighbour_columns, read_grid
from reefcast_trainer.sst.study import Study, design


def scores(predicted: Array, actual: Array) -> dict[str, float]:
    known = ~np.isnan(predicted)
    predicted, actual = predicted[known], actual[known]
    error = float(rmse(predicted - actual))
    return {
        "MSE": error**2,
        "MAE": float(mae(predicted - actual)),
        "RMSE": error,
        "RMSPE": rmspe(actual, predicted),
        "KLD": kl_divergence(actual, predicted),
    }


def _verdict(best: str, errors: "pd.Series[float]", rivals: Collection[str]) -> str:
    """Beside what needs no model, the best of those first."""
    ranked = sorted(rivals, key=errors.__getitem__)
    against = ", ".join(f"{errors[name]:.3g} for {name.lower()}" for name in ranked)
    verdict = (
        f"{best} did best on the validation rows. On the test rows its RMSE is {errors[best]:.3g}, against {against}."
    )
    return (
        f"{verdict} So where it is known, {ranked[0].lower()} does better."
        if errors[ranked[0]] < errors[best]
        else verdict
    )


def compare(
    study: Study, target: str, rivals: dict[str, Array], folder: Path
) -> tuple[models.Saved, pd.DataFrame, str]:
    """The model that validates best, all the test scores, and a verdict. Writes the report."""
    fitted, details = zip(*(fit(study) for fit in track(models.MODELS, "Models")))
    (*paths, forest, booster) = details
    names = list(study.train.predictors.columns)
    predictions = {model.name: model.predict(study.test.predictors) for model in fitted} | rivals
    table = pd.DataFrame({name: scores(each, study.test.target) for name, each in predictions.items()}).T
    held = study.validation
    best: models.Saved = min(fitted, key=lambda model: float(rmse(model.predict(held.predictors) - held.target)))
    verdict = _verdict(best.name, table.RMSE, rivals)

    page = Page(f"Models of {target}", verdict)
    page.section(
        "Test scores",
        f"Split {study.method}: {len(study.train.target):,} rows to train, {len(study.validation.target):,} to "
        "validate and "
        f"{len(study.test.target):,} to test. RMSPE is a fraction. "
        "KLD is in nats, from the histogram of observed values "
        "to that of predictions, on 30 equal bins over the observed range with half a count added to each.",
    )
    page.table(table)
    page.section("Correlations")
    page.figure(
        figures.correlations(study.train.predictors.assign(**{target: study.train.target})),
        "On the training rows.",
    )
    for model, path in zip(fitted, paths):
        page.section(model.name)
        page.figure(
            figures.penalty_path(path, names),
            "Coefficient paths, and error against the penalty. The chosen one is dotted.",
        )
    rows = study.validation.predictors.to_numpy()
    observed = study.validation.target
    options = {
        "scoring": "neg_mean_squared_error",
        "n_repeats": 3,
        "random_state": 0,
        "max_samples": min(len(rows), 5000),
    }
    permuted = permutation_importance(forest, rows, observed, **options).importances_mean
    page.section("Random Forest")
    measures = {
        "rise in validation MSE when permuted": permuted,
        "share of impurity removed": forest.feature_importances_,
    }
    page.figure(figures.importances(measures, names), "Permutation and impurity importances.")
    splits = booster.get_booster().get_score(importance_type="weight")
    measures = {
        "times used in a split": np.array([splits.get(f"f{i}", 0) for i in range(len(names))]),
        "share of gain": booster.feature_importances_,
    }
    page.section("XGBoost")
    page.figure(figures.importances(measures, names), "Importances.")
    curves = [history["rmse"] for history in booster.evals_result().values()]
    page.figure(
        figures.convergence(curves[0], curves[1], booster.best_iteration),
        "Convergence. Early stopping chose the dotted round.",
    )
    page.write(folder / "report.html")
    return best, table, verdict


def _with_neighbours(grid: pd.DataFrame, arguments: Namespace, column: str) -> pd.DataFrame:
    if not arguments.coarse:
        return grid
    coarse = read_grid(arguments.coarse, arguments.date_order)
    neighbours = neighbour_columns(grid, coarse, column_named(coarse, column, "--coarse-column"))
    return pd.concat([grid.drop(columns=neighbours.columns, errors="ignore"), neighbours], axis=1)


def apply(arguments: Namespace) -> None:
    out = arguments.out or Path("predictions.csv")
    if arguments.apply.is_dir():
        arguments.apply /= "model.json"
    check_table(out, arguments.table, arguments.apply, allowed=FLAT)
    try:
        model = msgspec.json.decode(arguments.apply.read_bytes(), type=models.Saved)
        if model.format != 1:
            raise UserError(f"{arguments.apply} is from a newer reefcast; upgrade reefcast")
        if model.coarse_column and not arguments.coarse:
            raise UserError("this model was fitted with a coarser grid; give one with --coarse")
        grid = read_grid(arguments.table, arguments.date_order)
        grid = _with_neighbours(grid, arguments, arguments.coarse_column or model.coarse_column or model.target)
        grid = grid.rename(
            columns={column_named(grid, name, "the model's predictors"): name for name in model.predictors}
        )
        grid[f"{model.target}_predicted"] = model.predict(grid)
    except (msgspec.DecodeError, treelite.TreeliteError) as error:
        raise UserError(
            f"{arguments.apply} is not a model saved by `reefcast sst` ({error}); give its model.json"
        ) from error
    if TIME in grid:
        grid.insert(0, TIME, pd.to_datetime(grid.pop(TIME), unit="s"))
    if format_of(out) == "CSV":
        write_csv(grid, out)
    else:
        with replacing(out) as draft:
            in_utc = grid.assign(**{TIME: grid[TIME].dt.tz_localize("UTC")}) if TIME in grid else grid
            in_utc.to_parquet(draft, index=False)
    print(f"Wrote {len(grid):,} rows by {model.name} to {out}")


@talking()
def main(arguments: Namespace) -> None:
    if arguments.apply:
        return apply(arguments)
    folder = report_folder(arguments.out or Path("sst"))
    own = read_grid(arguments.table, arguments.date_order)
    target = column_named(own, arguments.target, "--target")
    grid = _with_neighbours(own, arguments, arguments.coarse_column or target)
    named = [
        column_named(grid, name, "--predictors")
        for name in arguments.predictors or own.columns.drop([target, TIME], errors="ignore")
    ]
    study = design(grid, target, list(dict.fromkeys([*named, *grid.columns.drop(own.columns)])))
    folder.mkdir(parents=True, exist_ok=True)
    best, table, verdict = compare(study, target, baselines(grid, target, study), folder)
    best.target = target
    best.coarse_column = arguments.coarse and (arguments.coarse_column or target)
    with replacing(folder / "model.json") as draft:
        draft.write_bytes(msgspec.json.encode(best))
    write_csv(table.reset_index(names="model"), folder / "scores.csv")
    used = sum(len(part.target) for part in study[:3])
    print(
        f"{used:,} of {len(grid):,} rows are complete, and split {study.method}. "
        f"Predictors: {', '.join(best.predictors)}"
    )
    print(f"{table.to_string(float_format='{:.4f}'.format)}\n{verdict}\nSaved {best.name} and report.html in {folder}")
