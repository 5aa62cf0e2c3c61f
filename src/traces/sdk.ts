import type { Logger } from '../log.ts';

/** With none of these, OpenTelemetry would send to a collector on localhost that nobody has asked for. */
const DESTINATIONS = ['OTEL_EXPORTER_OTLP_ENDPOINT', 'OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', 'OTEL_TRACES_EXPORTER'];

/** Starts OpenTelemetry's SDK if the environment says where spans go. Returns a function that sends the last of them. */
export async function exportTraces(log: Logger): Promise<(() => Promise<void>) | undefined> {
  if (!DESTINATIONS.some((name) => process.env[name]?.trim())) return undefined;
  const { NodeSDK, core, resources } = await import('@opentelemetry/sdk-node');
  const warn = (error: unknown) => {
    const { code, name } = error as NodeJS.ErrnoException;
    log.warn({ code: code ?? name }, 'could not export spans');
  };
  core.setGlobalErrorHandler(warn);
  const sdk = new NodeSDK({
    resource: resources.defaultResource().merge(resources.resourceFromAttributes({ 'service.name': 'midturn' })),
    // The detector of the process is left out. It would export the command line, which may have a token.
    resourceDetectors: [resources.envDetector, resources.hostDetector],
    metricReaders: [],
    logRecordProcessors: [],
  });
  sdk.start();
  return () => sdk.shutdown().catch(warn);
}
