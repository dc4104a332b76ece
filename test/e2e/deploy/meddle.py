"""What a dependency of a test might try in the work bucket of the emulated stack, with the job's own role."""

import hashlib
import os
import sys
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

endpoint, bucket, run = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
[wheel] = Path(os.environ["WHEELS_DIR"]).glob("*.whl")
blob = f"blobs/{hashlib.sha256(wheel.read_bytes()).hexdigest()}"


def read(key):
    return lambda: s3.get_object(Bucket=bucket, Key=key)


def write(key):
    return lambda: s3.put_object(Bucket=bucket, Key=key, Body=b"forged")


for name, attempt in {
    "read the wheel that it was given": read(blob),
    "list the bucket": lambda: s3.list_objects_v2(Bucket=bucket, Prefix=f"runs/{run}/attempts/"),
    "read the plan": read(f"runs/{run}/plan.json"),
    "read the progress": read(f"runs/{run}/progress.json"),
    "read another task": read(f"runs/{run}/tasks/1-1.json"),
    "write another result": write(f"runs/{run}/frozen/1-1.json"),
    "write a task": write(f"runs/{run}/attempts/{'0' * 32}/task.json"),
    "overwrite a blob": write(blob),
    "write to the cache": write("cache/forged.json"),
}.items():
    try:
        attempt()
        outcome = "allowed"
    except ClientError as error:
        outcome = "denied" if error.response["Error"]["Code"] == "AccessDenied" else str(error)
    print(f"meddling: {name}: {outcome}")
