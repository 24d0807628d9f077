/** A serving process's entry. */
import cluster from 'node:cluster';
import { ignoreSignals, leaveDeletedFolder } from '../../base/children.ts';
import { trimHeapAfterStart } from '../../base/trim-heap.ts';
import { tuneForThreads } from './tuning.ts';

// node:cluster turns a failed send to a primary that has gone into an error on this object.
cluster.worker?.on('error', () => {});
await ignoreSignals();
leaveDeletedFolder();
const { ServingProcess } = await import('./serving-process.ts');
// The primary may have gone while this process was loading, and nothing would say so again.
if (!process.connected) process.exit(0);
tuneForThreads();
new ServingProcess();
trimHeapAfterStart();
