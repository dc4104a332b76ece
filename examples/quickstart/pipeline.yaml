# yaml-language-server: $schema=../../schema/pipeline.schema.json
name: quickstart

sources:
  markupsafe: { sdist: markupsafe==3.0.2 }
  jinja: { sdist: jinja2==3.1.6 }

wheels:
  markupsafe: { source: markupsafe } # has a C extension
  jinja: { source: jinja, project: jinja2, needs: [markupsafe] } # depends on MarkupSafe

# Tests run on a GPU unless they say otherwise. These two need none, so they run on any laptop.
tests:
  markupsafe-tests:
    source: markupsafe
    needs: [markupsafe]
    compute: cpu-small
    install: [pytest==8.4.2]
    command: python -m pytest tests
  jinja-tests:
    source: jinja
    compute: cpu-small
    install: [pytest==8.4.2, trio]
    command: python -m pytest tests

publish: { channel: nightly }
