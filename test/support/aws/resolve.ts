// Stands in for CloudFormation: gives each resource a name, and replaces every intrinsic by its value.
import { createHash } from 'node:crypto';

export const ACCOUNT = '123456789012';
export const REGION = 'us-east-1';

const arn = (service: string, resource: string) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;

/** `Ref`, and each attribute, of a resource of that type and name. */
const VALUES: Record<string, (name: string) => Record<string, string>> = {
  'AWS::S3::Bucket': (Ref) => ({ Ref, Arn: `arn:aws:s3:::${Ref}`, RegionalDomainName: `${Ref}.s3.example.com` }),
  'AWS::IAM::Role': (Ref) => ({ Ref, Arn: `arn:aws:iam::${ACCOUNT}:role/${Ref}` }),
  'AWS::Lambda::Function': (Ref) => ({ Ref, Arn: arn('lambda', `function:${Ref}`) }),
  'AWS::Logs::LogGroup': (Ref) => ({ Ref, Arn: arn('logs', `log-group:${Ref}:*`) }),
  'AWS::CodeBuild::Project': (Ref) => ({ Ref, Arn: arn('codebuild', `project/${Ref}`) }),
  'AWS::CodeBuild::ReportGroup': (Ref) => ({ Ref, Arn: arn('codebuild', `report-group/${Ref}`) }),
  'AWS::CodeBuild::Fleet': (Ref) => ({ Ref, Arn: arn('codebuild', `fleet/${Ref}`) }),
  'AWS::Batch::ComputeEnvironment': (name) => {
    const Ref = arn('batch', `compute-environment/${name}`);
    return { Ref, ComputeEnvironmentArn: Ref };
  },
  'AWS::Batch::JobQueue': (name) => {
    const Ref = arn('batch', `job-queue/${name}`);
    return { Ref, JobQueueArn: Ref };
  },
  'AWS::Batch::SchedulingPolicy': (name) => {
    const Ref = arn('batch', `scheduling-policy/${name}`);
    return { Ref, Arn: Ref };
  },
  'AWS::Batch::JobDefinition': (name) => ({ Ref: arn('batch', `job-definition/${name}:1`) }),
  'AWS::IAM::InstanceProfile': (Ref) => ({ Ref, Arn: `arn:aws:iam::${ACCOUNT}:instance-profile/${Ref}` }),
  'AWS::EC2::LaunchTemplate': (Ref) => ({ Ref, LatestVersionNumber: '1' }),
  'AWS::EC2::SecurityGroup': (Ref) => ({ Ref, GroupId: Ref }),
  ...Object.fromEntries(
    ['VPC', 'Subnet', 'RouteTable', 'InternetGateway'].map((type) => [`AWS::EC2::${type}`, (Ref: string) => ({ Ref })]),
  ),
  'AWS::ECR::Repository': (Ref) => ({ Ref, Arn: arn('ecr', `repository/${Ref}`) }),
  'AWS::Events::Rule': (Ref) => ({ Ref, Arn: arn('events', `rule/${Ref}`) }),
  'AWS::KMS::Key': (Ref) => ({ Ref, Arn: arn('kms', `key/${Ref}`) }),
  'AWS::SecretsManager::Secret': (name) => ({ Ref: arn('secretsmanager', `secret:${name}-AbCdEf`) }),
  'AWS::SNS::Topic': (name) => ({ Ref: arn('sns', name) }),
  'AWS::StepFunctions::StateMachine': (Name) => {
    const Ref = arn('states', `stateMachine:${Name}`);
    return { Ref, Arn: Ref, Name };
  },
};

export interface Resource {
  id: string;
  name: string;
  Type: string;
  Properties: any;
}

export class ResolvedStack {
  readonly resources: Resource[];
  readonly outputs: Record<string, { Value: string }>;
  private readonly parameters: Record<string, string>;

  constructor(
    private readonly template: any,
    parameters: Record<string, string> = {},
    private readonly salt = '',
  ) {
    this.parameters = {
      'AWS::AccountId': ACCOUNT,
      'AWS::Region': REGION,
      'AWS::Partition': 'aws',
      'AWS::URLSuffix': 'amazonaws.com',
      'AWS::StackId': arn('cloudformation', 'stack/GpuWheels/1'),
      ...parameters,
    };
    this.resources = Object.entries<any>(template.Resources).map(([id, { Type, Properties }]) => ({
      id,
      name: this.nameOf(id),
      Type,
      Properties: this.resolve(Properties ?? {}),
    }));
    this.outputs = this.resolve(template.Outputs ?? {});
  }

  all(type: string) {
    return this.resources.filter(({ Type }) => Type === type);
  }

  /** The one resource of that type whose logical id holds `part`. */
  find(type: string, part = '') {
    const found = this.all(type).filter(({ id }) => id.includes(part));
    if (found.length !== 1) throw new Error(`${found.length} resources of type ${type} have "${part}" in their id`);
    return found[0]!;
  }

  output(part: string) {
    return Object.entries(this.outputs).find(([key]) => key.includes(part))![1].Value;
  }

  get definition() {
    return JSON.parse(this.find('AWS::StepFunctions::StateMachine').Properties.DefinitionString);
  }

  resolve(value: any): any {
    if (Array.isArray(value)) return value.map((item) => this.resolve(item));
    if (typeof value === 'string' && value.includes('${Token[')) throw new Error(`Unresolved token in ${value}`);
    if (typeof value !== 'object' || value === null) return value;
    const [key = ''] = Object.keys(value);
    if (key === 'Ref' || key.startsWith('Fn::')) return this.intrinsic(key, this.resolve(value[key]));
    return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, this.resolve(member)]));
  }

  private intrinsic(name: string, argument: any) {
    if (name === 'Ref') return this.valueOf(argument, 'Ref');
    if (name === 'Fn::GetAtt') return this.valueOf(argument[0], argument[1]);
    if (name === 'Fn::Join') return argument[1].join(argument[0]);
    if (name === 'Fn::Split') return argument[1].split(argument[0]);
    if (name === 'Fn::Select') return argument[1][argument[0]];
    if (name === 'Fn::GetAZs') return [...(this.parameters.zones ?? 'ab')].map((letter) => REGION + letter);
    // Another stack's export is some name or ARN.
    if (name === 'Fn::ImportValue') return argument;
    if (name === 'Fn::Base64') return Buffer.from(argument).toString('base64');
    if (name === 'Fn::Sub') {
      const fill = (_: string, id: string, attribute = 'Ref') => this.valueOf(id, attribute);
      return argument.replace(/\$\{([^.}]*)(?:\.(\w+))?\}/g, fill);
    }
    throw new Error(`Unresolved intrinsic ${name}`);
  }

  private valueOf(id: string, attribute: string) {
    const value = this.parameters[id] ?? VALUES[this.template.Resources[id]?.Type]?.(this.nameOf(id))[attribute];
    if (value === undefined) throw new Error(`Unresolved intrinsic ${id}.${attribute}`);
    return value;
  }

  private nameOf(id: string) {
    const hash = createHash('sha256').update(`${this.salt}${id}`).digest('hex');
    return `${id.toLowerCase().slice(0, 50)}-${hash.slice(0, 8)}`;
  }
}
