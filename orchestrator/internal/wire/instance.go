package wire

// InstanceCommand has exactly one field set.
type InstanceCommand struct {
	Start  *Start  `json:"start,omitempty"`
	Routes *Routes `json:"routes,omitempty"`
	Ping   *Ping   `json:"ping,omitempty"`
	Drain  *Empty  `json:"drain,omitempty"`
}

type Start struct {
	Peer        Peer         `json:"peer"`
	Service     string       `json:"service"`
	Namespace   string       `json:"namespace"`
	ImageBytes  int          `json:"image_bytes"`
	Args        List[string] `json:"args"`
	Env         List[string] `json:"env"`
	MemoryBytes uint64       `json:"memory_bytes"`
	TSCHz       uint64       `json:"tsc_hz"`
	UnixNanos   uint64       `json:"unix_nanos"`
	Seed        [32]byte     `json:"seed"`
	Routes      Routes       `json:"routes"`
	Policy      Policy       `json:"policy"`
}

type Routes struct {
	Gateways List[Peer]    `json:"gateways"`
	Services List[Service] `json:"services"`
}

type Policy struct {
	AllowFrom List[string] `json:"allow_from"`
}

type Ping struct {
	UnixNanos uint64 `json:"unix_nanos"`
}

// InstanceNotice has exactly one field set, if the guest is honest.
type InstanceNotice struct {
	Loaded *Empty    `json:"loaded"`
	Ready  *Empty    `json:"ready"`
	Report *Counters `json:"report"`
	Exit   *Exit     `json:"exit"`
}

type Exit struct {
	Code   int32  `json:"code"`
	Reason string `json:"reason"`
}

// Counters are totals since an instance started.
type Counters struct {
	Requests uint64 `json:"requests"`
	Denied   uint64 `json:"denied"`
	Errors   uint64 `json:"errors"`
	Calls    uint64 `json:"calls"`
	BytesIn  uint64 `json:"bytes_in"`
	BytesOut uint64 `json:"bytes_out"`
}

func (c Counters) Plus(other Counters) Counters {
	return Counters{
		Requests: c.Requests + other.Requests,
		Denied:   c.Denied + other.Denied,
		Errors:   c.Errors + other.Errors,
		Calls:    c.Calls + other.Calls,
		BytesIn:  c.BytesIn + other.BytesIn,
		BytesOut: c.BytesOut + other.BytesOut,
	}
}
