// AWS's published models of its APIs, as botocore ships them. The SDK sends whatever it is given, so a test must look.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { sitePackages } from '../paths';

/** botocore's folder for each service, by the name that IAM gives it. */
const FOLDERS = { batch: 'batch', codebuild: 'codebuild', states: 'stepfunctions', lambda: 'lambda' };
const models = new Map<string, any>();

function modelOf(service: string) {
  if (!models.has(service) && service in FOLDERS) {
    const folder = join(sitePackages(), 'botocore', 'data', FOLDERS[service]);
    const file = join(folder, readdirSync(folder).sort().at(-1)!, 'service-2.json.gz');
    models.set(service, JSON.parse(`${gunzipSync(readFileSync(file))}`));
  }
  return models.get(service);
}

/** The operation of a REST API that a request asks for, with the members that are part of its path. */
export function restOperation(service: string, method: string, path: string) {
  for (const { name, http } of Object.values<any>(modelOf(service).operations)) {
    const found = new RegExp(`^${http.requestUri.replace(/\{(\w+)\+?\}/g, '(?<$1>[^/]+)')}$`).exec(path);
    if (found && http.method === method) return { name, members: { ...found.groups } };
  }
  throw new Error(`${service} has no operation at ${method} ${path}`);
}

/** What the model has against a request such as `batch:ListJobs`. A state machine capitalises each member's name. */
export function faultsOf(action: string, input: unknown, { capitalised = false } = {}): string[] {
  const [service = '', operation = ''] = action.split(':');
  const model = modelOf(service);
  if (!model) return [];
  const spell = (name: string) => (capitalised ? name[0]!.toUpperCase() + name.slice(1) : name);

  function check(value: any, shapeName: string, path: string): string[] {
    const { type, members, member, required = [], min, max, pattern, ...shape } = model.shapes[shapeName];
    const kind = Array.isArray(value)
      ? 'list'
      : Number.isInteger(value)
        ? 'integer'
        : value === null
          ? 'null'
          : typeof value;
    const expected = { structure: 'object', map: 'object', long: 'integer' }[type] ?? type;
    if (kind !== expected) return [`${path} must be of the type ${type}`];
    const size = kind === 'integer' ? value : value.length;
    if (size < min || size > max) return [`${path} is out of range`];
    if (shape.enum?.includes(value) === false) return [`${path} cannot be ${value}`];
    if (pattern && !new RegExp(pattern).test(value)) return [`${path} does not match ${pattern}`];
    if (type === 'list') return value.flatMap((item, n) => check(item, member.shape, `${path}[${n}]`));
    if (type !== 'structure') return [];
    const known = new Map(Object.entries<any>(members).map(([name, { shape }]) => [spell(name), shape]));
    return [
      ...required.map(spell).flatMap((name) => (name in value ? [] : `${path} lacks ${name}`)),
      ...Object.entries(value).flatMap(([name, given]) =>
        known.has(name) ? check(given, known.get(name), `${path}.${name}`) : `${path} has no member ${name}`,
      ),
    ];
  }
  return check(input, model.operations[operation].input.shape, action);
}
