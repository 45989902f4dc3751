// Writes a graph's values as the server writes them in its legend.

export type Unit = "fraction" | "number" | "bytes" | "bytes_per_second" | "celsius";

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

export function formatValue(value: number, unit: Unit): string {
  switch (unit) {
    case "fraction":
      return `${Math.round(value * 100)}%`;
    case "number":
      return withOneDecimal(value);
    case "bytes":
      return formatBytes(value);
    case "bytes_per_second":
      return `${formatBytes(value)}/s`;
    case "celsius":
      return `${Math.round(value)} °C`;
  }
}

function withOneDecimal(value: number): string {
  return String(Math.round(value * 10) / 10);
}

function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${withOneDecimal(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}
