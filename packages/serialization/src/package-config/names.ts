// Source code alone cannot tell `plugins.push(plugin)` from `lines.push(message)`, so names decide the doubtful cases.

const CONFIGURING_FUNCTION =
  /^(set|config|configure|setup|use|extend|mixin|plugin|install|register|unregister|define|add|remove|enable|disable|init|initialize|update|reset|load|locale|lang|seed|defaults?|options?|settings?|override|patch|apply)(?![a-z])|(Plugins?|Config|Defaults?|Options?|Settings?|Locale|Setup)$/;

const COMPUTING_FUNCTION = /^(add|remove|update|load|apply|patch|reset)(?![a-z])/;

const REPORTING_FUNCTION =
  /^(log|trace|debug|verbose|info|notice|warn|warning|error|fatal|print|write|emit|on|once|off|assert|expect|track|record|count|increment|tick|forEach|each|describe|it|test|add(Event)?Listener)(?![a-z])/;

const INTERNAL_STATE =
  /cache|memo(?!ry)|^[_#]*(last[A-Z_]|(is)?(dirty|stale)$|(last|count|counter|calls|callCount|hits|misses|nextId|idCounter|stats)$)/i;

/** Any write of such a function counts as configuration. Of other functions, only a stored argument does. */
export const isConfiguringName = (name: string): boolean => CONFIGURING_FUNCTION.test(name);

/** Such a function configures only if its result is unused: `yaml.load(text)` does not. */
export const isComputingName = (name: string): boolean => COMPUTING_FUNCTION.test(name);

/** No write of such a function counts as configuration. */
export const isReportingName = (name: string): boolean => REPORTING_FUNCTION.test(name);

/** A variable or property with such a name changes in ordinary use, and is not compared. */
export const isInternalStateName = (name: string): boolean => INTERNAL_STATE.test(name);
