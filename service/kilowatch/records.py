"""The records that Kilowatch publishes. The files in `schemas/` are generated from these."""

from typing import Annotated as Doc
from typing import Literal

from msgspec import Struct, field

SCHEMA_VERSION = 1

Band = Literal["g", "r", "i"]
PreferredClass = Literal["KN", "SN", "Others", "Indistinguishable"]


class Record(Struct, gc=False):
    """Records hold no cycles, so the garbage collector need not visit them."""


class Probabilities(Record):
    """The three classes of Stachie et al. (2020). They are not renormalised."""

    KN: Doc[float, "The Kilonova template."]
    SN: Doc[float, "The eight supernova templates, times the penalty 1 - exp(-k / beta)."]
    Others: Doc[float, "ILOT, CART, TDE and AGN."]


class Templates(Record):
    """astrorapid's 14 probabilities, in the order of its outputs."""

    pre_explosion: float = field(name="Pre-explosion")
    snia_norm: float = field(name="SNIa-norm")
    snibc: float = field(name="SNIbc")
    snii: float = field(name="SNII")
    snia_91bg: float = field(name="SNIa-91bg")
    snia_x: float = field(name="SNIa-x")
    point_ia: float = field(name="point-Ia")
    kilonova: float = field(name="Kilonova")
    slsn_i: float = field(name="SLSN-I")
    pisn: float = field(name="PISN")
    ilot: float = field(name="ILOT")
    cart: float = field(name="CART")
    tde: float = field(name="TDE")
    agn: float = field(name="AGN")


class Models(Record):
    """Which models made a verdict."""

    classifier: Doc[str, "astrorapid's release and network."]
    ranker: Doc[str, "The model behind kn_priority."]


class Host(Record):
    """The catalogue galaxy at the smallest projected separation."""

    name: Doc[str, "From the catalogue."]
    ra: Doc[float, "Degrees, J2000."]
    dec: Doc[float, "Degrees, J2000."]
    distance_mpc: Doc[float, "Luminosity distance, Mpc."]
    redshift: Doc[float, "From the catalogue, or from its distance under Planck18."]
    separation_arcsec: Doc[float, "From the object, arcsec."]
    separation_kpc: Doc[float, "Projected at the galaxy's distance, kpc."]


class Verdict(Record):
    """What one detection, with the points no later than it, says of its object."""

    id: Doc[str, "The same for a repeated alert: drop duplicates by it."]
    schema_version: Doc[int, "Version of this schema."]
    object_id: Doc[str, "ZTF's objectId."]
    candid: Doc[str | None, "ZTF's id of the detection. Null for a table row or follow-up point."]
    origin: Doc[str, "Who measured this point: ZTF, table, or a follow-up telescope's name."]
    jd: Doc[float, "Julian date (UTC) of the exposure's start."]
    ra: Doc[float | None, "Degrees, J2000. Null only for a table without positions."]
    dec: Doc[float | None, "Degrees, J2000. Null only for a table without positions."]
    band: Doc[Band, "g, r or i."]
    magpsf: Doc[float, "AB magnitude of the difference flux."]
    sigmapsf: Doc[float, "Its 1-sigma error, mag."]
    n_detections: Doc[int, "Positive detections so far, in any band."]
    redshift: Doc[float | None, "Given to astrorapid; null means its model without redshift."]
    host: Doc[Host | None, "Null without a catalogue or a match."]
    preferred_class: Doc[PreferredClass, "The largest class if it is over the threshold."]
    probabilities: Doc[Probabilities | None, "Null where astrorapid has no answer; see flags."]
    templates: Doc[Templates | None, "astrorapid's 14 probabilities by name, or null."]
    kn_priority: Doc[float, "0 to 1, higher is more urgent; 0 under a veto."]
    fade_rate_mag_per_day: Doc[float | None, "Positive when fading. Null until measurable."]
    fade_rate_err_mag_per_day: Doc[float | None, "Its 1-sigma error."]
    color_g_r_mag: Doc[float | None, "The latest g - r. Null without a recent pair of the two."]
    age_days: Doc[float | None, "Days since the first positive detection."]
    last_limit_mag: Doc[float | None, "The last upper limit before the first detection, AB mag."]
    last_limit_jd: Doc[float | None, "Julian date of that limit."]
    vetoes: Doc[list[str], "Names of the failed cuts."]
    flags: Doc[list[str], "Remarks that veto nothing."]
    models: Doc[Models, "Which models made this verdict."]


class PriorityFactors(Record):
    """gw_priority is their product. Each is above 0 and at most 1."""

    sky: Doc[float, "From the probability density at the object's position."]
    time: Doc[float, "From the time since the merger."]
    distance: Doc[float, "Agreement of the host's distance with the map's."]
    luminosity: Doc[float, "Agreement of the absolute magnitude with a kilonova's."]
    event: Doc[float, "The event's chance of being a real merger with a neutron star."]
    kilonova: Doc[float, "From kn_priority."]


class Candidate(Verdict):
    """An object's latest verdict without a veto, judged against one event.

    The id changes whenever the revision, the status or the points do.
    """

    event_id: Doc[str, "The superevent's id."]
    revision: Doc[str, "The event's revision that this record was judged against."]
    order: Doc[str, "Of the records of one key, keep the one whose order sorts last as text."]
    status: Doc[Literal["active", "withdrawn"], "active or withdrawn."]
    reason: Doc[str | None, "Why it was withdrawn. A retraction is final."]
    credible_level: Doc[float, "Searched probability, 0 to 1; small is good."]
    credible_level_3d: Doc[float | None, "Searched probability in volume, at the host's distance."]
    distance_mpc: Doc[float | None, "The map's mean distance along this line of sight, Mpc."]
    distance_err_mpc: Doc[float | None, "Its standard deviation, Mpc."]
    days_since_merger: Doc[float, "Of this verdict's detection."]
    absolute_mag: Doc[float | None, "magpsf at distance_mpc, without any correction."]
    gw_priority: Doc[float, "0 to 1: the order in which to observe."]
    gw_factors: Doc[PriorityFactors, "The factors of gw_priority."]


class Event(Record):
    """One revision of a gravitational-wave event, or of a bare sky map."""

    id: Doc[str, "The same for a repeated notice."]
    schema_version: Doc[int, "Version of this schema."]
    event_id: Doc[str, "The superevent's id."]
    revision: Doc[str, "From the notice. The one that sorts last as text is in force."]
    state: Doc[Literal["active", "skipped", "retracted"], "A skipped event is not matched."]
    reason: Doc[str | None, "Why the event is skipped."]
    alert_type: Doc[str, "The notice's type, or MANUAL for a bare map."]
    time_created: Doc[str, "Of the notice, ISO 8601 UTC."]
    mock: Doc[bool, "True for a mock or test event."]
    merger_jd: Doc[float | None, "Julian date (UTC) of the merger. Null in a retraction."]
    significant: Doc[bool | None, "The notice's own mark."]
    far_hz: Doc[float | None, "False-alarm rate, Hz."]
    classification: Doc[dict[str, float], "BNS, NSBH, BBH, Terrestrial; may be empty."]
    properties: Doc[dict[str, float], "HasNS, HasRemnant, HasMassGap; may be empty."]
    skymap: Doc[Literal["event", "combined"] | None, "Which of the notice's maps is used."]
    area50_deg2: Doc[float | None, "Area of the 50% region, square degrees."]
    area90_deg2: Doc[float | None, "Area of the 90% region, square degrees."]
    distance_mpc: Doc[float | None, "Mean distance over the whole sky, Mpc."]
    distance_err_mpc: Doc[float | None, "Its standard deviation, Mpc."]


class DeadLetter(Record):
    """Input that could not be read. It never holds the payload, which may be private."""

    id: Doc[str, "The same when the same input is read again."]
    schema_version: Doc[int, "Version of this schema."]
    kind: Doc[Literal["alert", "notice"], "What the input was taken for."]
    reason: Doc[str, "The cause."]
    origin: Doc[str, "A path, or topic:partition:offset."]
    size_bytes: Doc[int, "Of the payload, which is empty for a file that could not be read."]
    sha256: Doc[str, "Of the payload, in hexadecimal."]


TOPIC_RECORDS: dict[str, type[Record]] = {
    "classified": Verdict,
    "priority": Verdict,
    "gw": Candidate,
    "events": Event,
    "dead-letter": DeadLetter,
}
