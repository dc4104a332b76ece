"""What MiniStack lacks, added through its private names. Check each of these when its version is raised."""

import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import zipfile

import botocore.session
from ministack.core import iam_actions, iam_evaluator
from ministack.core.lambda_runtime import execution_credentials
from ministack.services import cloudformation, codebuild, stepfunctions, sts
from ministack.services.cloudformation import provisioners

# The builds that are under way, by their ids.
machines = {}


class Machine:
    """Takes the place of the container in which MiniStack would run a build."""

    def __init__(self, build: dict, role: str, folder: str) -> None:
        keys = execution_credentials({"Role": role, "FunctionArn": "arn:aws:lambda:us-east-1:000000000000:function:b"})
        session = botocore.session.get_session()
        session.set_credentials(*keys.values())
        bucket, _, key = build["source"]["location"].partition("/")
        source = session.create_client("s3").get_object(Bucket=bucket, Key=key)["Body"]
        zipfile.ZipFile(io.BytesIO(source.read())).extractall(folder)

        phases = json.loads(build["source"]["buildspec"])["phases"].values()
        self.shell = subprocess.Popen(
            ["sh", "-ec", "\n".join(command for phase in phases for command in phase.get("commands", []))],
            cwd=folder,
            env={
                **json.loads(os.environ["BUILD_VARIABLES"]),
                **{name: value for name, value in os.environ.items() if name.startswith(("AWS_", "NODE_", "TMPDIR"))},
                **keys,
                **{variable["name"]: variable["value"] for variable in build["environment"]["environmentVariables"]},
                "CODEBUILD_BUILD_ID": build["id"],
                "CODEBUILD_SRC_DIR": folder,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )

    def remove(self, **_) -> None:
        """StopBuild calls this."""
        os.killpg(self.shell.pid, signal.SIGTERM)


def start_build_and_wait(_resource: str, request: dict) -> dict:
    """The task codebuild:startBuild.sync. The build runs on this computer, in its project's role."""
    project = codebuild._projects[request["ProjectName"]]
    *_, answer = codebuild._start_build({"projectName": project["name"]})
    build = codebuild._builds[json.loads(answer)["build"]["id"]]
    overrides = provisioners._codebuild_cfn_to_api(request["EnvironmentVariablesOverride"])
    build["environment"] = {"environmentVariables": project["environment"]["environmentVariables"] + overrides}
    log = request["LogsConfigOverride"]["CloudWatchLogs"]
    build["logs"] = {"groupName": log["GroupName"], "streamName": f"{log['StreamName']}/{build['id'].split(':')[1]}"}
    codebuild._record_phase(build, "QUEUED", "SUCCEEDED")

    with tempfile.TemporaryDirectory() as folder:
        machine = machines[build["id"]] = Machine(build, project["serviceRole"], folder)
        write = codebuild._log_sink(build)
        for line in machine.shell.stdout:
            write(line)
        del machines[build["id"]]
        status = "FAILED" if machine.shell.wait() else "SUCCEEDED"
    if codebuild._stop_requested(build["id"]):
        status = "STOPPED"
    codebuild._record_phase(build, "BUILD", status)
    codebuild._finish_build(build, status)

    result = {"Build": {"Id": build["id"], "BuildStatus": status}}
    if status != "SUCCEEDED":
        raise stepfunctions._ExecutionError("States.TaskFailed", json.dumps(result))
    return result


def create_report_group(logical_id: str, _properties: dict, stack: str) -> tuple:
    arn = f"arn:aws:codebuild:us-east-1:000000000000:report-group/{stack}-{logical_id}"
    return arn, {"Arn": arn}


def around(module, name: str):
    """Puts the decorated function in the place of the module's, which it is given as its first argument."""
    original = getattr(module, name)
    return lambda wrapper: setattr(module, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def install() -> None:
    provisioners._RESOURCE_HANDLERS["AWS::CodeBuild::ReportGroup"] = {
        "create": create_report_group,
        "delete": lambda *_: None,
    }
    stepfunctions._SERVICE_DISPATCH["arn:aws:states:::codebuild:startBuild"] = start_build_and_wait
    codebuild.EXECUTE_BUILDS = True
    codebuild._execute_build = lambda *_: None
    codebuild._container_for_build = machines.get

    @around(stepfunctions, "_execute_task")
    def run_no_task_after_a_stop(execute, state, given, execution, context):
        """MiniStack lets the iterations of a Map go on after a stop. An error here would undo the stop."""
        if stepfunctions._executions[context["Execution"]["Id"]]["status"] != "RUNNING":
            threading.Event().wait()
        return execute(state, given, execution, context)

    @around(iam_actions, "extract_resource_arn")
    def name_the_resource_as_aws_does(extract, service, method, path, headers, body, *rest):
        """IAM judges a call about a build by the build's project, and one about a stack by the stack's id."""
        arn = extract(service, method, path, headers, body, *rest)
        if service == "codebuild":
            request = json.loads(body)
            builds = [request["id"]] if "id" in request else request.get("ids")
            return codebuild._project_arn(builds[0].split(":")[0]) if builds else arn
        if service == "cloudformation" and arn.endswith("/*"):
            return cloudformation._stacks.get(arn.split("/")[1], {}).get("StackId", arn)
        return arn

    @around(iam_evaluator, "enforce")
    def tell_of_each_decision(enforce, key, action, service, region, resource_arn="*", **rest):
        refusal = enforce(key, action, service, region, resource_arn, **rest)
        if key in sts._sessions:
            role = sts._sessions[key]["Arn"].split("/")[1]
            call = {"role": role, "action": action, "resource": resource_arn, "allowed": refusal is None}
            os.write(sys.stdout.fileno(), f"{json.dumps(call)}\n".encode())
        return refusal
