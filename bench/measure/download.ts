/** Whole downloads of one large body, by curl and wget. */
import { capture } from '../harness/children.ts';
import { MB, urlOf } from '../harness/setup.ts';
import type { Stage } from '../harness/stage.ts';
import { timed } from '../harness/time.ts';

const DEADLINE = { deadline: 600 };

export async function curl(stage: Stage, bytes: number) {
  const format = '%{http_code} %{size_download} %{time_connect} %{time_starttransfer} %{speed_download}';
  const flags = ['-q', '-sSk', '--noproxy', '*', '-o', '/dev/null', '-w', format];
  const output = await capture(['curl', ...flags, urlOf(stage.endpoint, stage.path(bytes))], DEADLINE);
  const [status, size, connect, firstByte, speed] = output.split(' ').map(Number);
  if (status !== 200 || size !== bytes) throw new Error(`curl got ${status} with ${size} bytes`);
  return { connect: connect * 1000, firstByte: firstByte * 1000, curlSpeed: speed / MB };
}

/** Its speed in MB/s, as wget counts them. */
export async function wget(stage: Stage, bytes: number): Promise<number> {
  const flags = ['--no-config', '--no-proxy', '--no-check-certificate', '--tries=1', '-nv', '-O', '/dev/null'];
  const milliseconds = await timed(async () => {
    const output = await capture(['wget', ...flags, urlOf(stage.endpoint, stage.path(bytes))], DEADLINE);
    if (!output.includes(`[${bytes}/${bytes}]`)) throw new Error(`wget got another size: ${output.trim()}`);
  });
  return bytes / MB / (milliseconds / 1000);
}
