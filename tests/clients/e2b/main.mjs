// Serves one version of E2B's SDK. Each line of input names a scenario of this folder and a key,
// and is answered by a line with its `value` or its `failure`.
import { createInterface } from 'node:readline';
import { inspect } from 'node:util';

const sdk = await import(process.argv[2]);

for await (const line of createInterface({ input: process.stdin })) {
  const { scenario, key, given } = JSON.parse(line);
  const [file, name] = scenario.split('.');
  process.env.E2B_API_KEY = key;
  const answer = await import(`./${file}.mjs`)
    .then((scenarios) => scenarios[name](sdk, given))
    .then(
      (value) => ({ value: value ?? null }),
      (error) => ({ failure: inspect(error) }),
    );
  console.log(JSON.stringify(answer));
}
process.exit(0);
