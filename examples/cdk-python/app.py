from aws_cdk import App, Duration, Stack, TimeZone
from aws_cdk.aws_scheduler import ScheduleExpression
from aws_cdk.aws_sns import Topic
from cdk_gpu_wheels import (
    ChannelSpec,
    Expr,
    PipelineDefinition,
    PipelineSpec,
    SourceSpec,
    TestJobSpec,
    WheelBucket,
    WheelJobSpec,
    WheelPipeline,
)

app = App()
stack = Stack(app, "Kernels")

spec = PipelineSpec(
    name="kernels",
    sources={"kernels": SourceSpec(url="https://github.com/example/kernels.git", ref="main")},
    wheels={"kernels": WheelJobSpec(source="kernels", module="kernels")},
    tests={
        "pytorch": TestJobSpec(
            matrix={"tag": ["24.10", "25.01"]},
            image=f"nvcr.io/nvidia/pytorch:{Expr.matrix('tag')}-py3",
            source="kernels",
            framework="torch",
            install=["pytest"],
            hyperparameters={"epochs": 2, "scale": Expr.float(4)},
            command="python -m pytest tests",
        )
    },
    channels={"nightly": ChannelSpec(stamp="dev")},
)

pipeline = WheelPipeline(
    stack,
    "Pipeline",
    definition=PipelineDefinition.from_spec(spec),
    channels={"nightly": WheelBucket(stack, "Nightly", expire_after=Duration.days(30))},
    notification_topic=Topic(stack, "Failures", enforce_ssl=True),
    max_gpu_minutes=180,
)

pipeline.add_schedule(
    "EveryNight",
    schedule=ScheduleExpression.cron(hour="2", minute="0", time_zone=TimeZone.EUROPE_LONDON),
)

app.synth()
