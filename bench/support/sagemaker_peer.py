"""The SageMaker Python SDK's side of the resolver benchmark.

`store BUCKET COUNT` writes results as `@step` functions do; `resolve BUCKET COUNT` reads them back.
"""

import json
import resource
import sys

from sagemaker.remote_function.core import pipeline_variables as variables
from sagemaker.remote_function.core import serialization
from sagemaker.session import Session

KEY = "benchmark"


def store(session: Session, bucket: str, count: int) -> None:
    for step in range(count):
        result = {"step": step, "metrics": {"loss": [1 / (epoch + 1) for epoch in range(100)]}}
        serialization.serialize_obj_to_s3(result, session, f"s3://{bucket}/run/step-{step}/results", KEY)


def resolve(session: Session | None, bucket: str, count: int) -> None:
    references = {"Parameters.Epochs": "3", "Parameters.Rate": "1e-5", "Execution.PipelineExecutionId": "run"}
    run = variables._ExecutionVariable(name="PipelineExecutionId")
    results = [
        variables._DelayedReturn(
            uri=[variables._S3BaseUriIdentifier(), run, f"step-{step}", "results"],
            reference_path=(("__getitem__", "metrics"), ("__getitem__", "loss"), ("__getitem__", step % 100)),
        )
        for step in range(count)
    ]
    args, kwargs = variables.resolve_pipeline_variables(
        variables.Context(property_references=references),
        tuple(results),
        {
            "epochs": variables._ParameterInteger(name="Epochs"),
            "rate": variables._ParameterFloat(name="Rate"),
            "run": run,
        },
        hmac_key=KEY,
        s3_base_uri=f"s3://{bucket}",
        sagemaker_session=session,
    )
    output = json.dumps({"args": args or [], "kwargs": kwargs}, separators=(",", ":"))
    print(json.dumps({"output": output, "peakKiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    action, bucket, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    # Like our handler, the SDK makes no client when there is nothing to read.
    {"store": store, "resolve": resolve}[action](Session() if count else None, bucket, count)
