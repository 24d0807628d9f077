// One request an iteration, each on a new TLS connection. The harness passes the plan, and reads one line a request.
import http from 'k6/http';

const plan = JSON.parse(__ENV.PLAN);

export const options = {
  discardResponseBodies: true,
  noConnectionReuse: true,
  insecureSkipTLSVerify: true,
  throw: false,
  systemTags: [],
  scenarios: { load: plan.scenario },
};

export default function request() {
  const start = Date.now();
  const { status, headers, timings, error_code } = http.get(plan.url, { timeout: plan.timeout });
  const size = headers['Content-Length'] ?? -1;
  console.log([start, Date.now(), status, size, error_code, timings.duration, timings.tls_handshaking].join(' '));
}

export function handleSummary({ metrics }) {
  return { stdout: `dropped=${metrics.dropped_iterations?.values.count ?? 0}\n` };
}
