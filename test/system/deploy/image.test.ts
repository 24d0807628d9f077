import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { tempFolder } from '../../support/folder.ts';
import { isRoot, launch, output } from '../../support/programs.ts';
import { hasTool } from '../../support/tools.ts';
import { createHost } from './hosts.ts';

/** Builds the Dockerfile on a base made from this machine's own files. Gives the image's settings and its root. */
async function buildImage(dir) {
  const storage = ['--root', join(dir, 'storage'), '--runroot', join(dir, 'run'), '--storage-driver', 'vfs'];
  const buildah = async (...args) => (await output(['buildah', ...storage, ...args], { timeout: 400_000 })).trim();
  const scratch = await buildah('from', 'scratch');
  await output(['bash', 'test/system/deploy/base-image.sh', await buildah('mount', scratch)]);
  await buildah('config', '--env', 'PATH=/usr/local/bin:/usr/bin', scratch);
  await buildah('commit', '--rm', '--format', 'docker', scratch, 'localhost/base');
  const local = ['--pull-never', '--format', 'docker'];
  await buildah(
    'bud',
    ...local,
    '--isolation',
    'chroot',
    '--build-arg',
    'BASE=localhost/base',
    '-t',
    'localhost/ballast',
    '.',
  );
  const { config } = JSON.parse(await buildah('inspect', '--type', 'image', 'localhost/ballast')).Docker;
  return { config, root: await buildah('mount', await buildah('from', '--pull-never', 'localhost/ballast')) };
}

/** What `docker run --read-only --cap-drop ALL --cpus 1 -e BALLAST_TO=…` would ask of the runtime. */
async function writeBundle(dir, { config, root }, host) {
  await output(['runc', 'spec'], { cwd: dir });
  const spec = JSON.parse(readFileSync(join(dir, 'config.json'), 'utf8'));
  const [uid, gid] = config.User.split(':').map(Number);
  spec.root = { path: root, readonly: true };
  Object.assign(spec.process, {
    terminal: false,
    user: { uid, gid },
    args: [...config.Entrypoint, ...config.Cmd],
    env: [...config.Env, 'BALLAST_TO=127.0.0.1:9001'],
    cwd: config.WorkingDir,
    capabilities: {},
  });
  for (const destination of Object.keys(config.Volumes)) {
    await output(['cp', '-a', join(root, destination), join(dir, 'volume')]);
    spec.mounts.push({ destination, source: join(dir, 'volume'), type: 'bind', options: ['rbind', 'rw'] });
  }
  spec.linux.resources = { cpu: { quota: 100_000, period: 100_000 } };
  spec.linux.namespaces.find(({ type }) => type === 'network').path = `/run/netns/${host.name}`;
  writeFileSync(join(dir, 'config.json'), JSON.stringify(spec));
}

describe.runIf(hasTool('buildah', 'runc', 'ip', 'curl', 'dpkg-query') && isRoot())('the image', () => {
  it('serves as PID 1, without root, on a read-only root, sized by its cgroup', { timeout: 500_000 }, async () => {
    const dir = tempFolder();
    const image = await buildImage(dir);
    const host = await createHost();
    await host.serve(9001);
    await writeBundle(dir, image, host);
    const runc = ['runc', '--root', join(dir, 'runc')];
    const container = launch([...runc, 'run', '--bundle', dir, host.name]);
    onTestFinished(() => output([...runc, 'delete', '--force', host.name]));
    const inside = (...command) => output([...runc, 'exec', host.name, ...command]);
    await container.says(/"ready"/);

    expect(await host.curl('http://127.0.0.1:8080/')).toBe('9001');
    await inside(...image.config.Healthcheck.Test.slice(1));

    const config = join(image.root, 'etc/ballast/ballast.yaml');
    appendFileSync(config, 'routes: [{ pool: app, buffer: true }]\n');
    await inside('ballast', 'reload');
    writeFileSync(join(dir, 'upload'), Buffer.alloc(3_000_000));
    expect(await host.curl('--data-binary', `@${join(dir, 'upload')}`, 'http://127.0.0.1:8080/')).toBe('9001');

    await inside('ballast', 'drain', 'app/127.0.0.1:9001', '--force');
    await inside('ballast', 'upgrade');
    const status = JSON.parse(await inside('ballast', 'status', '--json'));
    expect(status).toMatchObject({ pid: 1, transport: 'native', pools: [{ servers: [{ state: 'drained' }] }] });
    expect(status.workers.filter(({ state }) => state === 'serving')).toHaveLength(1);
    expect(await inside('id', '-u')).toBe('65532\n');
    await expect(inside('touch', '/tmp/written')).rejects.toThrow(/Read-only/);

    await output([...runc, 'kill', host.name, 'TERM']);
    expect(await container.exited).toBe(0);
  });
});

describe.runIf(hasTool('docker-compose', 'promtool'))('the compose example', () => {
  it('is valid, and mounts files that exist and that Prometheus accepts', async () => {
    const { services } = JSON.parse(
      await output(['docker-compose', '-f', 'deploy/compose/compose.yaml', 'config', '--format', 'json']),
    );
    const mounts = Object.values(services).flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === 'bind'));
    const root = tempFolder();
    for (const { source, target } of mounts) await output(['install', '-D', source, join(root, target)]);
    expect(await output(['promtool', 'check', 'config', join(root, 'etc/prometheus/prometheus.yml')])).toMatch(
      /rules found/,
    );
  });
});
