"""A broker whose SASL listener is reached only through a Relay, and what tests ask of a daemon that reads it."""

from contextlib import contextmanager

from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port
from tests.support.kafka import commit, create_topic
from tests.support.relay import Relay
from tests.support.secure import PASSWORD, SECURITY, sasl, total_lag

PATHS = ("direct", "admin-client")
_ERRORS = "lagexporter_poll_errors_total"


@contextmanager
def relayed_lab(properties=None):
    """`billing` lags by 3 and `audit` by 9, both on `orders`. The plain listener is for setting things up."""
    logins = {
        "listener.name.relayed.sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER",
        "listener.name.relayed.scram-sha-256.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule required;",
        "listener.name.relayed.oauthbearer.sasl.jaas.config": (
            f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker;"
        ),
    }
    with Lab(
        listeners={"RELAYED": "SASL_PLAINTEXT"},
        advertised={"RELAYED": [f"{HOST}:{free_port()}"]},
        properties=logins | (properties or {}),
        format_args=[f"--add-scram=SCRAM-SHA-256=[name=exporter,password={PASSWORD}]"],
    ) as lab:
        create_topic(lab, "orders", ends=[6, 4])
        commit(lab, "billing", "orders", [4, 3])
        commit(lab, "audit", "orders", [1, 0])
        yield lab


def relay_to(lab):
    return Relay(lab.advertised["RELAYED"][0], lab.address("RELAYED"))


def through(relay, login=None, *, groups="^(billing|audit)$", topics="^orders$"):
    """The flags that read the lab through its relay. The login is by SCRAM, unless flags for another are given."""
    return [
        *(f"--kafka.server={relay.address}", f"--group.filter={groups}", f"--topic.filter={topics}"),
        *(login or sasl("scram-sha256")),
    ]


def is_whole(scrape):
    lags = total_lag(scrape, "billing"), total_lag(scrape, "audit")
    return lags == (3, 9) and scrape.value("lagexporter_poll_complete") == 1


def errors(scrape, **labels):
    """What has failed in any poll so far, by stage and reason."""
    assert f"# TYPE {_ERRORS} " in scrape.text
    counted = scrape.find(_ERRORS, **labels)
    return {(each.labels["stage"], each.labels["reason"]): each.value for each in counted if each.value}


def after_polls(daemon, count):
    wanted = daemon.scrape().polls + count
    return daemon.scrape_until(lambda scrape: scrape.polls >= wanted)


def probe(daemon, query="max_lag=3"):
    """The status of a probe of `billing`. Without a timeout in the query it reads once."""
    return daemon.get(f"/probe/offset?group=billing&{query}").status
