"""Stages that settle whose record it is, and whether it may be kept."""

from aislemap.errors import RefusedError
from aislemap.privacy.identifiers import canonical_ids
from extractor_svc.outcomes import Outcome
from extractor_svc.stages.batch import Batch
from extractor_svc.stages.environment import Environment


def subscribers(batch: Batch, environment: Environment) -> None:
    if batch["is_address"].all():
        return
    batch.set(subscriber=canonical_ids(batch["subscriber"]))
    if environment.has_guests:
        batch.end(Outcome.NO_CONSENT, batch["subscriber"] == "")
    else:
        batch.reject("no subscriber", batch["subscriber"] == "")


def leases(batch: Batch, environment: Environment) -> None:
    rows = batch["is_address"].arg_true()
    batch.drop("is_address")
    holders = environment.holders.result() if environment.holders else None
    if rows.is_empty() or environment.fixed_addresses:
        return
    if holders:
        leased = batch.select("subscriber", "start")
        if len(rows) == batch.height:
            batch.set(subscriber=holders.at(*leased))
        else:
            batch.fill(holders.at(*leased[rows]).to_frame("subscriber").with_columns(row=rows))
        batch.end(Outcome.NO_HOLDER, batch.is_null("subscriber"))
    elif not environment.consent.terms.is_everyone:
        raise RefusedError(
            "the log's subscribers are IP addresses, which change hands, so a consent list cannot be matched against"
            " them. Give --leases FILE to say who held each address when, --user if the log names the user, or"
            " --leases fixed if addresses never change hands"
        )


def consent(batch: Batch, environment: Environment) -> None:
    ids, terms = batch["subscriber"], environment.consent
    hashed = environment.pseudonyms.of(ids) if terms.needs_pseudonyms else None
    admitted = terms.allows(ids, hashed, batch["start"])
    batch.unconsented = terms.unconsented(batch.select("subscriber", "start", "piece"), admitted)
    batch.end(Outcome.NO_CONSENT, ~admitted)


def pseudonyms(batch: Batch, environment: Environment) -> None:
    batch.set(subscriber=environment.pseudonyms.of(batch["subscriber"]))
