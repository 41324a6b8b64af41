"""Tokens for Amazon MSK's IAM login."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from lagexporter.connect.tokens import Token, checked
from lagexporter.model.connection import CredentialsError
from lagexporter.settings import ClusterSettings, SettingsError

# The JAAS options of AWS's Java library, with the field of MskIam that each sets.
OPTIONS = {
    "awsProfileName": "profile",
    "awsRoleArn": "role",
    "awsRoleSessionName": "session",
    "awsRoleExternalId": "external_id",
    "awsRoleAccessKeyId": "key_id",
    "awsRoleSecretAccessKey": "secret_key",
    "awsRoleSessionToken": "session_token",
    "awsStsRegion": "sts_region",
    "awsShouldUseFips": "fips",
    "awsMaxRetries": "retries",
}
_NO_CREDENTIALS = (
    "--sasl.mechanism=awsiam: no AWS credentials were found; give the pod or machine a role, "
    "or set AWS_PROFILE or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)


@dataclass(frozen=True, repr=False)
class MskIam:
    region: str
    timeout: float
    profile: str | None = None
    role: str | None = None
    session: str = "lagexporter"
    external_id: str | None = None
    key_id: str | None = None
    secret_key: str | None = None
    session_token: str | None = None
    sts_region: str | None = None
    fips: str = ""
    retries: str = "3"

    def fetch(self, now: float) -> Token:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer
        from botocore.exceptions import NoCredentialsError

        try:
            if self.role:
                signed = Signer.generate_auth_token_from_credentials_provider(
                    self.region, self._assume_role()
                )
            elif self.profile:
                signed = Signer.generate_auth_token_from_profile(self.region, self.profile)
            else:
                signed = Signer.generate_auth_token(self.region)
        except (AttributeError, NoCredentialsError):  # The first is how the signer says that it found none.
            raise CredentialsError(_NO_CREDENTIALS) from None
        except Exception as error:  # botocore's errors have no common base
            raise CredentialsError(f"--sasl.mechanism=awsiam: cannot sign a token: {error}"[:400]) from None
        return checked(signed[0], signed[1] / 1000, now, "the MSK signer")

    def _assume_role(self) -> Any:
        """The signer's own call for this takes nothing but the role and a session name."""
        from botocore.config import Config
        from botocore.credentials import EnvProvider
        from botocore.session import Session

        config = Config(
            connect_timeout=self.timeout,
            read_timeout=self.timeout,
            retries={"total_max_attempts": int(self.retries) + 1},
            use_fips_endpoint=self.fips == "true" or None,
        )
        session = Session()
        sts = session.create_client(
            "sts",
            self.sts_region or session.get_config_variable("region") or self.region,
            aws_access_key_id=self.key_id,
            aws_secret_access_key=self.secret_key,
            aws_session_token=self.session_token,
            config=config,
        )
        external = {"ExternalId": self.external_id} if self.external_id else {}
        granted = sts.assume_role(RoleArn=self.role, RoleSessionName=self.session, **external)["Credentials"]
        # The signer wants a provider, and this is the one that reads a mapping.
        return EnvProvider(
            {
                "AWS_ACCESS_KEY_ID": granted["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": granted["SecretAccessKey"],
                "AWS_SESSION_TOKEN": granted["SessionToken"],
            }
        )


def take_options(properties: dict[str, str]) -> dict[str, str]:
    return {field: value for field in OPTIONS.values() if (value := properties.pop(f"aws.{field}", None))}


def token_source(options: dict[str, str], cluster: ClusterSettings) -> MskIam:
    if not find_spec("aws_msk_iam_sasl_signer"):
        raise SettingsError("--sasl.mechanism=awsiam needs the msk extra: install lagexporter[msk]")
    if not re.fullmatch(r"[0-9]{1,4}", options.get("retries", "0")):
        raise SettingsError("sasl.jaas.config: awsMaxRetries must be a whole number, such as 3")
    return MskIam(_region(cluster), cluster.kafka.timeout, **options)


def _region(cluster: ClusterSettings) -> str:
    in_host = re.search(
        r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", " ".join(cluster.kafka.server)
    )
    region = cluster.sasl.aws_region or (in_host[1] if in_host else "")
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise SettingsError("--sasl.aws-region or AWS_REGION must name a region, such as eu-west-1")
    return region
