import { makeWheel } from './wheels';

/** Builds `demo` 1.0 from `demo.py`. It needs no other package, and so no index but the test's own. */
const BACKEND = `
import base64, hashlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = {
        "demo.py": open("demo.py").read(),
        "demo-1.0.dist-info/METADATA": "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\nRequires-Dist: dep\\n",
        "demo-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    rows = ["%s,sha256=%s,%d\\n" % (name, digest(text), len(text)) for name, text in files.items()]
    files["demo-1.0.dist-info/RECORD"] = "".join(rows) + "demo-1.0.dist-info/RECORD,,\\n"
    with zipfile.ZipFile(folder + "/demo-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(zipfile.ZipInfo(name), text)
    return "demo-1.0-py3-none-any.whl"
`;

/** A project that the package `backend` builds, and that requires the package `dep`. */
export const DEMO_PROJECT = {
  'pyproject.toml': '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n',
  'demo.py': 'import dep\nanswer = lambda: dep.ANSWER\n',
};

/** The same project with its backend inside it, for tests that build it often and are about something else. */
export const QUICK_PROJECT = { 'backend.py': BACKEND, 'demo.py': DEMO_PROJECT['demo.py'] };

/** The keys of a wheel job that builds `QUICK_PROJECT`, and never starts pip. */
export const QUICK_BUILD = `checkInstall: false, command: 'python -c "import backend, sys; backend.build_wheel(sys.argv[1])" "$OUTPUT_DIR"'`;

export const releaseBackend = (folder: string, version: string) =>
  makeWheel({ name: 'backend', version, folder, files: { 'backend.py': BACKEND } });

export const releaseDep = (folder: string, version: string, answer = 42) =>
  makeWheel({ name: 'dep', version, folder, files: { 'dep.py': `ANSWER = ${answer}\nVERSION = "${version}"\n` } });
