"""moto's server, with names and ARNs for the CodeBuild resources that its CloudFormation would skip.

A template that refers to a skipped resource does not deploy at all.
"""

from typing import Any

from moto.core.common_models import CloudFormationModel
from moto.server import main


def register(resource_type: str, arn_type: str) -> None:
    class Resource(CloudFormationModel):
        __module__ = "moto.codebuild"  # moto reads the service from this.

        def __init__(self, name: str, account: str, region: str) -> None:
            self.physical_resource_id = name
            self.arn = f"arn:aws:codebuild:{region}:{account}:{arn_type}/{name}"

        @staticmethod
        def cloudformation_type() -> str:
            return resource_type

        @classmethod
        def create_from_cloudformation_json(cls, name: str, _: Any, account: str, region: str, **__: Any) -> "Resource":
            return cls(name, account, region)

        def get_cfn_attribute(self, attribute: str) -> str:
            return {"Arn": self.arn}[attribute]

    MODELS.append(Resource)


# moto finds its models among the subclasses, which Python holds only weakly.
MODELS: list[type] = []
register("AWS::CodeBuild::Project", "project")
register("AWS::CodeBuild::ReportGroup", "report-group")
main()
