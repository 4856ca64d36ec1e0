"""What a user says about a fit. A study file holds the same sections, with the same names."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jaxdrive.logs import LogOptions

Amount = float | str  # In SI, or text with a unit, such as "950 rpm".
Initial = Literal["model", "measured", "fitted"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Link(Section):
    """A log channel tied to the model: destination(t) = gain · source(t − delay) + offset.

    Attributes:
        channel: A channel of the log, or an expression over channels.
        unit: The channel's unit, where the file gives none.
        noise: The standard deviation of one sample. By default it is estimated from the log.
        detect_faults: Whether to find and exclude stuck, clipped and not-available samples.
    """

    channel: str | None = None
    unit: str | None = None
    delay: Amount = 0.0
    gain: float = 1.0
    offset: Amount = 0.0
    noise: Amount | None = None
    detect_faults: bool = True


class Input(Link):
    """A channel that drives a signal. A `held` one keeps its value between samples; gears always do.

    `channel` may also be a constant: a number in SI, or text such as "5 N*m".
    """

    channel: str | None = Field(default=None, coerce_numbers_to_str=True)
    held: bool = False


class Sensor(Link):
    """A channel that measures an output. Filters act alike on the measurement and on the simulation.

    Attributes:
        output: A name from `model.outputs`. By default the sensor's own name, as is `channel`.
        mask: An expression. Samples are compared only where it is true.
        difference: Compare rates of change, for example speeds where angles were logged.
        lowpass, highpass: Corner frequencies in Hz.
        corrects: Whether a measured speed or position may pull the simulated state toward it.
    """

    output: str | None = None
    mask: str | None = None
    difference: bool = False
    lowpass: float | None = Field(default=None, gt=0)
    highpass: float | None = Field(default=None, gt=0)
    corrects: bool = True

    @property
    def is_filtered(self) -> bool:
        return bool(self.difference or self.lowpass or self.highpass)


class Run(Section):
    """One recording.

    Attributes:
        log: A path, a list of paths or `LogFile`s, a `Log`, a data frame or a dictionary of arrays.
        options: What the file leaves unsaid.
        channels: Derived channels, as expressions by name. Each may use those before it.
        window: The first and last time to use.
        mask: An expression. The model is simulated only where it is true, and starts afresh each time.
        values: Parameters that differ in this run, by path.
        initial: The starting state: as the `"model"` declares it, moved to the first `"measured"` sample,
            or `"fitted"` from there. By default `"fitted"`, but `"measured"` with a `warm_up`. In a
            validation, unmeasured states are fitted to only the first tenth of each segment.
        horizon: Start afresh at this interval, which cuts a long log into windows.
        shortest: Leave out shorter stretches and windows. Equal to `horizon`, it keeps only whole windows.
        warm_up: Compare nothing for this long after each start, while states that nothing measures settle.
        period: The spacing of the simulation's grid. By default that of the fastest channel.
        refit: In a validation run, the free parameters to fit again to this run alone.
    """

    log: Any
    name: str | None = None
    options: LogOptions | None = None
    channels: dict[str, str] = {}
    window: tuple[Amount, Amount] | None = None
    mask: str | None = None
    values: dict[str, Any] = {}
    initial: Initial | None = None
    horizon: Amount | None = None
    shortest: Amount | None = None
    warm_up: Amount | None = None
    period: Amount | None = None
    refit: tuple[str, ...] = ()


class Free(Section):
    """A parameter to identify.

    Attributes:
        start: The first guess. By default the model's own value.
        targets: The fields that take this value; by default the parameter's name. A target is a path of the
            model, or `NAME.delay`, `NAME.gain` or `NAME.offset` of a sensor or an input. A `*` in a
            block's name stands for any text.
        lower, upper: Bounds, within the field's own range.
        within: How far each entry may move from its own start, such as each of a list of times.
        log: Search over the logarithm. By default, wherever the field cannot be negative.
        per_run: Find one value for each run.
        table: Give a field that is one number a cell for each of its breakpoints.
        prior: The standard deviation of a normal prior about `prior_mean`, by default about `start`.
        smoothing: For a table, the expected second difference between cells, relative where `log` is set.
            By default it is chosen from the data; `false` turns it off.
    """

    start: Any = None
    targets: tuple[str, ...] = ()
    lower: Amount | None = None
    upper: Amount | None = None
    within: Amount | None = None
    log: bool | None = None
    per_run: bool = False
    table: bool = False
    prior: Amount | None = None
    prior_mean: Any = None
    smoothing: bool | Annotated[float, Field(gt=0)] = True


class FitOptions(Section):
    """How to search. The defaults are meant to need no change.

    Attributes:
        correction: The rate, in rad/s, at which the final estimator pulls the state toward the measurements.
            By default it follows from the noise in the inputs. 0 fits a free run.
        loss: `"robust"` leaves out spikes and limits the weight of large errors; `"squares"` does neither.
        restarts: The most times to start again while the residuals stay above the noise.
        iterations: The most steps in one stage. By default 60, or 400 with an optax optimiser.
        optimizer: An optax optimiser to use instead of Gauss-Newton, or `"lbfgs"` or `"adam"`.
        cross_validate: Also leave out each run in turn, and report the error on it.
        select_terms: Add missing terms one at a time, while they improve held-out prediction, and refit.
        profile: The parameters whose profile likelihood to compute.
    """

    correction: float | None = Field(default=None, ge=0)
    loss: Literal["robust", "squares"] = "robust"
    restarts: int = Field(default=6, ge=0, le=1000)
    iterations: int | None = Field(default=None, ge=1)
    optimizer: Any = None
    cross_validate: bool = False
    select_terms: bool = False
    profile: tuple[str, ...] = ()
    seed: int = Field(default=0, ge=0)
