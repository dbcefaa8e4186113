"""Time the emulators against their peers: python -m tests.benchmarks.emulators [PART...] [--years N]

The parts are blend, eofs, reservoir, bootstrap and autoencoder. The record is synthetic and of the paper's
size: nine members of 1511 years on 143 x 144 cells, and a tenth to test. Needs xeofs, reservoirpy and torch.
Times are CPU seconds.
"""

import argparse
import re
import resource
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from coupler.plugins.emulators import metrics
from coupler.plugins.emulators.dataset import AnnualDataset, GridCells
from coupler.plugins.emulators.dynamics import HIDDEN_SIZE, Reservoir, run_over_segments
from coupler.plugins.emulators.emulator import Fitter
from coupler.plugins.emulators.experiment import Experiment
from coupler.plugins.emulators.reductions import fit_eof_projection
from coupler.plugins.emulators.ridge import Ridge

SHAPE, MODES = (143, 144), 300
LOOP_RESAMPLE_COUNT = 50
SKILL_TOLERANCE = 0.002


def make_datasets(years):
    """Return training and test data: coupled red-noise modes with smooth patterns, plus white noise."""
    rng = np.random.default_rng(0)
    lon, lat = np.meshgrid(np.arange(144) * 2.5, np.linspace(-90, 90, 143))
    cells = GridCells(lon, lat, np.arange(lon.size), np.cos(np.radians(lat)).ravel())
    widths = 14 * np.arange(1, MODES + 1) ** -0.35
    patterns = np.array([gaussian_filter(rng.normal(size=SHAPE), w, mode="wrap").ravel() for w in widths])
    patterns *= (np.arange(3, MODES + 3) ** -0.65 / patterns.std(axis=1))[:, None]
    step = np.diag(rng.uniform(0.1, 0.6, MODES))
    step[:40, :40] += 0.06 * rng.normal(size=(40, 40))
    series = rng.normal(size=(years, 10, MODES))
    for year in range(1, years):
        series[year] += series[year - 1] @ step
    values = series.swapaxes(0, 1).reshape(-1, MODES).astype(np.float32) @ patterns.astype(np.float32)
    for member in np.split(values, 10):
        member += 288 + 0.3 * rng.standard_normal(member.shape, np.float32)
    return [
        AnnualDataset(
            "synthetic", "tas", "noleap", cells, part, np.tile(np.arange(years), n), np.full(n, years)
        )
        for part, n in ((values[:-years], 9), (values[-years:], 1))
    ]


def measure_cpu_time(action, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
    return min(times), result


def print_comparison(name, seconds, peer_seconds, skills):
    print(
        f"{name}: {seconds:.3f} s against {peer_seconds:.3f} s, {peer_seconds / seconds:.1f} times; {skills}",
        flush=True,
    )


def compute_mean_local_r(forecast, truth, cells):
    return metrics.compute_area_mean(metrics.compute_correlation(forecast, truth), cells.area)


def benchmark_eofs(train, test):
    """Time standardising, weighting and computing 16 EOFs."""
    import sklearn.utils.extmath  # noqa: F401
    import xeofs

    def fit():
        fitter = Fitter.from_dataset(train, 0, 16, 0)
        return fitter.scaler.standardize(test), fit_eof_projection(
            fitter.training, fitter.training.pairs
        ).encoder

    seconds, (state, patterns) = measure_cpu_time(fit)
    axes = {
        "time": np.arange(len(train.years)),
        "lat": train.cells.grid_lat[:, 0],
        "lon": train.cells.grid_lon[0],
    }
    maps = xr.DataArray(train.values.reshape(-1, *SHAPE), axes)
    peer_seconds, peer = measure_cpu_time(
        lambda: xeofs.single.EOF(16, standardize=True, use_coslat=True).fit(maps, "time")
    )
    other = peer.components().transpose("lat", "lon", "mode").values.reshape(-1, 16)
    explained = [np.square(state @ p).sum() / np.square(state).sum() for p in (patterns, other)]
    print_comparison(
        "EOFs against xeofs", seconds, peer_seconds, "test variance kept {:.4f} and {:.4f}".format(*explained)
    )


def benchmark_reservoir(train, test):
    """Time a fit and hindcast, with the same latent variables, weights and penalty on both sides."""
    from reservoirpy import nodes

    fitter = Fitter.from_dataset(train, 0, 16, 0)
    training, state = fitter.training, fitter.scaler.standardize(test)
    projection = fit_eof_projection(training, training.pairs)
    network, latents, penalty = (
        Reservoir.draw(16, 0).scale_to(projection.series),
        state @ projection.encoder,
        0.01,
    )

    def fit(targets):
        ridge = Ridge(
            run_over_segments(network.run, projection.series, train.segment_lengths), training.pairs
        )
        return ridge, run_over_segments(network.run, latents, test.segment_lengths) @ ridge.compute_readout(
            targets, penalty
        )

    def fit_peer(targets, ridge):
        model = nodes.Reservoir(
            HIDDEN_SIZE, W=network.recurrent_weights.T, Win=network.input_weights.T
        ) >> nodes.Ridge(ridge=penalty * ridge.eigenvalues.mean(), fit_bias=False)
        members = train.segments
        model.fit([projection.series[rows][:-1] for rows in members], [targets[rows][1:] for rows in members])
        return model.run(latents)

    for name, targets, repeats in (("rc", projection.series, 5), ("rcn", training.state, 1)):
        seconds, (ridge, forecast) = measure_cpu_time(lambda targets=targets: fit(targets), repeats)
        peer_seconds, other = measure_cpu_time(
            lambda targets=targets, ridge=ridge: fit_peer(targets, ridge), repeats
        )
        maps = [f @ projection.decoder if name == "rc" else f for f in (forecast, other)]
        skills = [compute_mean_local_r(f[:-1], state[1:], test.cells) for f in maps]
        print_comparison(
            f"{name} against reservoirpy",
            seconds,
            peer_seconds,
            "mean local r {:.4f} and {:.4f}".format(*skills),
        )


def benchmark_autoencoder(train, test):
    """Time the ridge autoencoder, with cross-validation, against Adam stopped at equal test skill."""
    import sklearn.utils.extmath  # noqa: F401
    import torch

    from coupler.plugins.emulators import neural

    experiment = Experiment(Fitter.from_dataset(train, 0, 16, 0), test)
    state, training = experiment.state, experiment.fitter.training
    seconds, emulator = measure_cpu_time(lambda: experiment.fitter.fit("ae"))
    skill = compute_mean_local_r(experiment.compute_hindcast(emulator), state[1:], test.cells)
    history, clock = [], [0.0]

    class MonitoredAutoencoder(neural.Autoencoder):
        def eval(self):
            now = time.process_time()
            projection = self.to_projection(state[:-1])
            history.append(
                (
                    now - clock[0],
                    compute_mean_local_r(
                        projection.series @ projection.forecast_decoder, state[1:], test.cells
                    ),
                )
            )
            if history[-1][1] > skill - SKILL_TOLERANCE:
                raise StopIteration
            clock[0] += time.process_time() - now
            return super().eval()

    torch.manual_seed(0)
    network, tensor = MonitoredAutoencoder(state.shape[1], 16), torch.from_numpy(training.state)
    clock[0] = time.process_time()
    with suppress(StopIteration):
        neural.train_network(network, lambda pairs: network.compute_loss(tensor, pairs), training)
    peer_seconds, r = history[-1]
    print_comparison(
        f"ae against {len(history)} epochs of Adam",
        seconds,
        peer_seconds,
        f"mean local r {skill:.4f} and {r:.4f}",
    )


def benchmark_bootstrap(_, test):
    """Time the intervals of r and RMSE in every cell. The loop is scaled from 50 of 1000 resamples."""
    anomalies = test.values - test.values.mean(axis=0)
    forecast, truth = anomalies[:-1], anomalies[1:]
    blocks = metrics.BootstrapBlocks.draw(test.segment_lengths - 1, np.random.default_rng(0))
    seconds, (r, _) = measure_cpu_time(
        lambda: metrics.compute_bootstrap_scores(forecast, truth, blocks, test.cells.area[None])
    )

    def resample_in_loop():
        pieces, draws = np.split(np.arange(len(truth)), blocks.starts[1:]), []
        for counts in blocks.counts.T[:LOOP_RESAMPLE_COUNT].astype(int):
            rows = np.concatenate([pieces[n] for n in np.repeat(np.arange(len(pieces)), counts)])
            f, t = forecast[rows], truth[rows]
            draws.append((compute_mean_local_r(f, t, test.cells), np.sqrt(np.square(f - t).mean(axis=0))))
        return [draw[0] for draw in draws]

    peer_seconds, draws = measure_cpu_time(resample_in_loop)
    spans = "r from {:.4f} to {:.4f}, and from {:.4f} to {:.4f}".format(
        *r.means[1:, 0], min(draws), max(draws)
    )
    print_comparison(
        "bootstrap against a loop",
        seconds,
        peer_seconds * metrics.RESAMPLE_COUNT / LOOP_RESAMPLE_COUNT,
        spans,
    )


def benchmark_blend(train, test):
    """Measure the time and peak memory of `emulate score` with the default model."""
    with TemporaryDirectory() as directory:
        for name, dataset in (("train", train), ("test", test)):
            years = dataset.segment_lengths[0]
            time_axis = (
                "time",
                365.0 * np.arange(years) + 182,
                {"units": "days since 500-1-1", "calendar": "noleap"},
            )
            axes = {"time": time_axis, "lat": dataset.cells.grid_lat[:, 0], "lon": dataset.cells.grid_lon[0]}
            tas = ("member", *axes), dataset.values.reshape(-1, years, *SHAPE), {"units": "K"}
            xr.Dataset({"tas": tas}, axes).to_netcdf(f"{directory}/{name}.nc")
        arguments = ["emulate", "score", "--train", "train.nc", "--test", "test.nc", "--models", "blend"]
        # A child's own high-water mark: getrusage would count the pages that it inherits from this process.
        script = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        script += "from coupler.cli import main; main()"
        output = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=directory, text=True)
    usage, data = resource.getrusage(resource.RUSAGE_CHILDREN), train.values.nbytes + test.values.nbytes
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", output)[1]) / data
    seconds, r = usage.ru_utime + usage.ru_stime, re.search(r"blend +(\S+)", output)[1]
    print(f"blend: {seconds:.0f} s, r {r}; peak memory {peak:.2f} times {data / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("benchmark_"): part
        for part in (
            benchmark_blend,
            benchmark_eofs,
            benchmark_reservoir,
            benchmark_bootstrap,
            benchmark_autoencoder,
        )
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--years", type=int, default=1511, help="of each member")
    arguments = parser.parse_args()
    data = make_datasets(arguments.years)
    for name in arguments.parts:
        parts[name](*data)
