"""Every setting, from a TOML file and from KILOWATCH_* variables."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from kilowatch.errors import KilowatchError

ENV_PREFIX = "KILOWATCH_"
PUBLIC_PREFIX = "kilowatch"
PUBLIC_PROGRAMID = 1
TOPIC_NAME = "[A-Za-z0-9._-]{1,230}"
Share = Annotated[float, Field(ge=0, le=1)]


def _with_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("starts with ~, but names no user with a home folder") from None


UserPath = Annotated[Path, AfterValidator(_with_home)]


def _librdkafka_properties(given: Any, prefix: str = "") -> dict[str, str]:
    """Flatten TOML's unquoted dotted keys; a variable's name has underscores for the dots."""
    if not isinstance(given, dict):
        raise ValueError("must be a table of librdkafka properties")
    properties: dict[str, str] = {}
    for key, value in given.items():
        name = prefix + (key if "." in key else key.replace("_", "."))
        if isinstance(value, dict):
            properties |= _librdkafka_properties(value, f"{name}.")
        else:
            properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties


# Any property may hold a credential, so all are secrets.
KafkaProperties = Annotated[dict[str, SecretStr], BeforeValidator(_librdkafka_properties)]


def _topic(name: str) -> str:
    if not name.startswith("^") and not re.fullmatch(TOPIC_NAME, name):
        raise ValueError(f"{name[:80]!r} is no topic's name; a pattern starts with ^: ^ztf_.*")
    return name


Topics = list[Annotated[str, AfterValidator(_topic)]]


class Section(BaseModel):
    # Errors leave out the offending value, which may be a secret.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class AlertSettings(Section):
    kafka: KafkaProperties = {}
    topics: Topics = []  # names, or patterns that start with ^; empty means nightly topics
    programids: Annotated[frozenset[Annotated[int, Field(ge=0, le=3)]], Field(min_length=1)] = (
        frozenset({1})
    )
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 4000


class NoticeSettings(Section):
    kafka: KafkaProperties = {}  # empty means no notice feed
    topics: Topics = ["igwn.gwalert"]
    heartbeat_topic: str | None = None
    reconnect_after_seconds: PositiveFloat = 120


class OutputSettings(Section):
    kafka: KafkaProperties = {}
    prefix: Annotated[str, Field(pattern=f"^{TOPIC_NAME}$")] = PUBLIC_PREFIX
    format: Literal["json", "avro"] = "json"

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @property
    def notice_group(self) -> str:
        """The default consumer group of the notice feed. That of the alerts is the prefix."""
        return f"{self.prefix}-notices"


class StoreSettings(Section):
    url: SecretStr | None = None  # None means the embedded store
    cluster: bool = False
    folder: UserPath = Field(default_factory=lambda: platformdirs.user_state_path("kilowatch"))
    embedded_max_memory_mb: PositiveInt = 8192
    keep_vetoed_days: PositiveFloat = 7
    keep_passed_days: PositiveFloat = 90
    look_back_days: PositiveFloat = 30


class VettingSettings(Section):
    bogus_drb: Share = 0.3
    bogus_rb: Share = 0.3
    asteroid_arcsec: NonNegativeFloat = 10
    asteroid_mag: float = 20
    star_score: Share = 0.76
    star_arcsec: NonNegativeFloat = 2
    bright_star_arcsec: NonNegativeFloat = 20
    bright_star_mag: float = 15
    bright_star_score: Share = 0.5
    old_jdstarthist_days: PositiveFloat = 30


class ClassifierSettings(Section):
    beta: PositiveFloat = 4
    threshold: Share = 0.4


class GwSettings(Section):
    credible_level: Annotated[float, Field(gt=0, le=1)] = 0.95
    admit_days: PositiveFloat = 5
    follow_days: PositiveFloat = 14
    quiet_days: NonNegativeFloat = 30
    secure_snr: PositiveFloat = 5
    admit_mock: bool = False
    significant_only: bool = False
    min_has_ns: Share = 0
    max_area90_deg2: PositiveFloat | None = None

    @model_validator(mode="after")
    def _follow_covers_admission(self) -> Self:
        if self.follow_days < self.admit_days:
            raise ValueError("follow_days must be at least admit_days")
        return self


class HostSettings(Section):
    catalogue: UserPath | None = None
    name_column: str | None = None
    ra_column: str = "ra"
    dec_column: str = "dec"
    distance_column: str | None = None  # luminosity distance, Mpc
    redshift_column: str | None = None
    max_separation_kpc: PositiveFloat = 50
    max_separation_arcsec: PositiveFloat = 120
    min_distance_mpc: PositiveFloat = 1


class NotifySettings(Section):
    urls: dict[str, SecretStr] = {}  # Apprise URLs; each endpoint's memory is kept under its name
    topics: Annotated[frozenset[Literal["gw", "priority"]], Field(min_length=1)] = frozenset(
        {"gw", "priority"}
    )
    min_kn_priority: Share | None = None  # None means the ranker's recommended threshold
    min_gw_priority: Share = 0
    state_file: UserPath | None = None  # None means a file in store.folder


class MetricsSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 9464


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    alerts: AlertSettings = AlertSettings()
    notices: NoticeSettings = NoticeSettings()
    output: OutputSettings = OutputSettings()
    store: StoreSettings = Field(default_factory=StoreSettings)
    vetting: VettingSettings = VettingSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    gw: GwSettings = GwSettings()
    hosts: HostSettings = HostSettings()
    notify: NotifySettings = NotifySettings()
    metrics: MetricsSettings = MetricsSettings()
    log: LogSettings = LogSettings()

    @model_validator(mode="after")
    def _private_data_have_their_own_topics(self) -> Self:
        if self.alerts.programids != {PUBLIC_PROGRAMID} and self.output.prefix == PUBLIC_PREFIX:
            raise ValueError(
                "alerts.programids admits private data, so output.prefix must not be "
                f"the public '{PUBLIC_PREFIX}'"
            )
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def _refuse_unknown_variables() -> None:
    """pydantic checks the names inside a section, but passes over an unknown section."""
    for variable in os.environ:
        section = variable.removeprefix(ENV_PREFIX).split("__")[0].lower()
        known = section in (*Settings.model_fields, "config") or section.startswith("test_")
        if variable.startswith(ENV_PREFIX) and not known:
            raise KilowatchError(
                f"{variable} is not a setting. Names have the form {ENV_PREFIX}SECTION__KEY, "
                f"and the sections are {', '.join(Settings.model_fields)}."
            )


def _cause(found: Mapping[str, Any]) -> str:
    key = ".".join(map(str, found["loc"]))
    what = "unknown key" if found["type"] == "extra_forbidden" else found["msg"]
    return f"{key}: {what.removeprefix('Value error, ')}".removeprefix(": ")


def load_settings(path: Path | None = None) -> Settings:
    _refuse_unknown_variables()
    try:
        return Settings(**(tomllib.loads(path.read_text("utf-8-sig")) if path else {}))
    except UnicodeError:
        raise KilowatchError(f"cannot read the settings in {path}: save them as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise KilowatchError(f"cannot read the settings in {path}: {error}") from None
    except SettingsError as error:
        raise KilowatchError(
            f"bad settings: {error}. In a {ENV_PREFIX} variable of that section, "
            """write a list as JSON: '["name"]'"""
        ) from None
    except ValidationError as error:
        causes = map(_cause, error.errors())
        raise KilowatchError(f"bad settings: {'; '.join(causes)}") from None


def settings_from(sections: Mapping[str, Any]) -> Settings:
    """These settings and the defaults, whatever the environment holds."""
    kinds: dict[str, Any] = {name: each.annotation for name, each in Settings.model_fields.items()}
    return Settings.model_construct(
        **{name: kinds[name](**keys) for name, keys in sections.items()}
    )
