// Short global names for the types that `npm run types` generates from the server's schema.

type Api = import("./api.d.ts").components["schemas"];
type Run = Api["Run"];
type Config = Api["Declarations"]["defaults"];
type Setting = Api["Setting"];
type Changes = Run["current"];
type Problem = Api["Problem"];
type Histogram = Api["Histogram"];
type UpdateRecord = Api["StreamedRecord"];

type Child = Node | string | number | false | null | undefined;
type Dispose = () => void;

type Trace = Partial<import("plotly.js").PlotData>;
type Layout = Partial<import("plotly.js").Layout> & { meta?: unknown };
type Shape = Partial<import("plotly.js").Shape>;
type Annotation = Partial<import("plotly.js").Annotations>;
type Figure = { data: Trace[]; layout: Layout };

interface Window {
  Plotly: typeof import("plotly.js");
}
